// The controls that narrow the list of devices. The address is their only state.

import { address, setQuery } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { selectorIn } from "../../core/selector.js";
import { icon } from "../../ui/icons.js";
import { input } from "../../ui/form.js";
import { queryChoices } from "../../ui/parts.js";
import { attributeEditor, tagEditor } from "../../ui/rows.js";
import { statusOptions } from "../../ui/status.js";
import { productInput, suggestingInput } from "../../ui/suggestions.js";

/** Long enough to pass over the letters of a word, and too short to feel. */
const TYPING_PAUSE = 100;

export const filters = () => selectorIn(address().parameters);

/** @param {HTMLElement[]} more Further fields, whose values go into the address under their names. */
export function filterBar(more = []) {
  const given = filters();
  /**
   * @param {string} label
   * @param {string | undefined} value
   */
  const named = (label, value) => ({ type: "search", placeholder: label, "aria-label": label, value });
  const search = input("q", {
    ...named(t("Search by key, name or alias"), given.q),
    id: "search",
    "aria-keyshortcuts": "/",
  });
  const [tags, attributes] = [tagEditor(given.tags), attributeEditor(given.attributes)];

  let pause = 0;
  function apply() {
    if (!form.isConnected) return;
    const entered = [...new FormData(/** @type {HTMLFormElement} */ (form))];
    // A name whose value has yet to be typed filters nothing, unless the address asked for devices that lack it.
    const pairs = attributes.rows().filter(([name = "", value]) => name && (value || given.attributes?.[name] === ""));
    const old = Object.keys(filters().attributes ?? {}).map((name) => [`attr.${name}`, null]);
    const named = pairs.map(([name, value]) => [`attr.${name}`, value]);
    const texts = entered.map(([name, value]) => [name, String(value).trim()]);
    setQuery({ ...Object.fromEntries([...old, ...texts, ...named]), tag: tags.read() }, { replace: true });
  }
  function oninput() {
    clearTimeout(pause);
    pause = setTimeout(apply, TYPING_PAUSE);
  }

  const form = h(
    "form.filters",
    { role: "search", oninput, onsubmit: (event) => event.preventDefault() },
    h("div.search", {}, icon("search"), search),
    given.keyword && input("keyword", named(t("Key contains"), given.keyword)),
    productInput("product", named(t("Product"), given.productKey)),
    suggestingInput("gateway", "gateway", named(t("Gateway"), given.gateway)),
    tags.element,
    attributes.element,
    more,
  );
  return form;
}

export const statusChoices = () => queryChoices("status", t("Status"), statusOptions(t("All")));
