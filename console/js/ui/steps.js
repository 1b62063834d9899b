// A list in a form whose items are of several kinds, such as the receivers of a rule or the actions of a scene.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { input, select } from "./form.js";
import { icon } from "./icons.js";

/** @typedef {Record<string, any>} Step An object in which one field is named after its kind. */

/**
 * @typedef {object} Kind
 * @property {string} label
 * @property {[label: string, example?: string][]} inputs Only the first is required.
 * @property {(step: Step) => (string | undefined)[]} show
 * @property {(texts: string[], before: Step) => Step} read
 */

/**
 * @param {Record<string, Kind>} kinds
 * @param {Step} step
 */
export const kindOf = (kinds, step) => Object.keys(kinds).find((name) => name in step) ?? "";

/**
 * A step keeps the fields that have no input here, and one that was not touched is read back exactly as it came.
 * @param {string} title
 * @param {Record<string, Kind>} kinds
 * @param {Step[]} steps
 */
export function stepEditor(title, kinds, steps) {
  /** @type {Map<Element, () => Step | undefined>} */
  const readers = new Map();
  const list = h("ol");

  /** @param {Step} [step] */
  function add(step) {
    const labels = Object.entries(kinds).map(([name, { label }]) => /** @type {[string, string]} */ ([name, label]));
    const choice = /** @type {HTMLSelectElement} */ (
      select("", labels, step && kindOf(kinds, step), { "aria-label": t("Kind"), onchange: fill })
    );
    const inputs = h("div");
    const before = () => (step && choice.value in step ? step : undefined);

    function fill() {
      const [kind, given] = [kinds[choice.value], before()];
      const values = (given && kind?.show(given)) ?? [];
      const fields = kind?.inputs.map(([label, example], place) =>
        input("", { "aria-label": label, placeholder: example ?? label, value: values[place], required: place === 0 }),
      );
      inputs.replaceChildren(...(fields ?? []));
    }

    const remove = { type: "button", "aria-label": t("Remove"), onclick: () => row.remove() };
    const row = h("li", {}, choice, inputs, h("button.button", remove, icon("close")));
    readers.set(row, () => {
      const fields = [...inputs.querySelectorAll("input")];
      if (before() && fields.every((field) => field.value === field.defaultValue)) return before();
      return {
        ...before(),
        ...kinds[choice.value]?.read(
          fields.map((field) => field.value.trim()),
          before() ?? {},
        ),
      };
    });
    fill();
    list.append(row);
    return choice;
  }

  steps.forEach(add);
  const more = h("button.button", { type: "button", onclick: () => add().focus() }, icon("plus"), t("Add"));
  return {
    element: h("fieldset.steps.wide", {}, h("legend", {}, title), list, more),
    read: () => [...list.children].flatMap((row) => readers.get(row)?.() ?? []),
  };
}
