// The controls that narrow the list of devices. The address is their only state.

import { address, setQuery } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { input } from "../../ui/form.js";
import { icon } from "../../ui/icons.js";
import { queryChoices } from "../../ui/parts.js";
import { productInput } from "../../ui/products.js";
import { statusOptions } from "../../ui/status.js";

/** Long enough to pass over the letters of a word, and too short to feel. */
const TYPING_PAUSE = 100;

export function filters() {
  const { keyword, status, product, tag, gateway } = address().query;
  return { keyword, status, product, tag, gateway };
}

export function filterBar() {
  const { keyword, product, tag, gateway } = filters();
  /**
   * @param {string} label
   * @param {string | undefined} value
   */
  const named = (label, value) => ({ type: "search", placeholder: label, "aria-label": label, value });
  const search = input("keyword", { ...named(t("Search by key"), keyword), id: "search", "aria-keyshortcuts": "/" });

  let pause = 0;
  function apply() {
    if (!form.isConnected) return;
    const entered = [...new FormData(/** @type {HTMLFormElement} */ (form))];
    setQuery(Object.fromEntries(entered.map(([name, value]) => [name, String(value).trim()])), { replace: true });
  }
  function oninput() {
    clearTimeout(pause);
    pause = setTimeout(apply, TYPING_PAUSE);
  }

  const form = h(
    "form.filters",
    { role: "search", oninput, onsubmit: (event) => event.preventDefault() },
    h("div.search", {}, icon("search"), search),
    productInput("product", named(t("Product"), product)),
    input("tag", named(t("Tag"), tag)),
    input("gateway", named(t("Gateway"), gateway)),
  );
  return form;
}

export const statusChoices = () => queryChoices("status", t("Status"), statusOptions(t("All")));
