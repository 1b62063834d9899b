// A list in a form whose items are of several kinds, such as the receivers of a rule or the actions of a scene.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { input, select, textarea } from "./form.js";
import { icon } from "./icons.js";
import { addButton, itemList } from "./items.js";

/** @typedef {Record<string, any>} Step An object in which one field is named after its kind. */

/**
 * Its last part makes it several lines high if it is true, and a choice if it lists options.
 * @typedef {[label: string, example?: string, form?: boolean | [value: string, label: string][]]} Input
 */

/**
 * @typedef {object} Kind
 * @property {string} label
 * @property {Input[]} inputs Only the first is required.
 * @property {(step: Step) => (string | undefined)[]} show
 * @property {(texts: string[], field: string) => Step} read
 */

/**
 * @param {Record<string, Kind>} kinds
 * @param {Step} step
 */
export const kindOf = (kinds, step) => Object.keys(kinds).find((name) => name in step) ?? "";

/**
 * A step keeps the fields that have no input here, and one that was not touched is read back exactly as it came.
 * @param {string} field The name that the list has in the API.
 * @param {string} title
 * @param {Record<string, Kind>} kinds
 * @param {Step[]} steps
 * @param {{ ordered?: boolean }} options
 */
export function stepEditor(field, title, kinds, steps, { ordered } = {}) {
  const list = itemList(t("Remove"));

  /** @param {Step} [step] */
  function add(step) {
    const labels = Object.entries(kinds).map(([name, { label }]) => /** @type {[string, string]} */ ([name, label]));
    const choice = /** @type {HTMLSelectElement} */ (
      select("", labels, step && kindOf(kinds, step), { "aria-label": t("Kind"), onchange: fill })
    );
    const inputs = h("div");
    const before = () => (step && choice.value in step ? step : undefined);

    /** @type {(HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement)[]} */
    let fields = [];
    /** @type {string[]} */
    let initial = [];

    function fill() {
      const [kind, given] = [kinds[choice.value], before()];
      const values = (given && kind?.show(given)) ?? [];
      fields = (kind?.inputs ?? []).map((wanted, place) => control(wanted, values[place], place === 0));
      initial = fields.map(({ value }) => value);
      inputs.replaceChildren(...fields);
    }

    /** @param {{ currentTarget: HTMLElement }} event */
    function moveUp({ currentTarget: button }) {
      row.previousElementSibling?.before(row);
      (row.previousElementSibling ? button : choice).focus();
    }
    const up =
      ordered && h("button.button.up", { type: "button", "aria-label": t("Move up"), onclick: moveUp }, icon("up"));
    const row = h("li", {}, choice, inputs, h("span", {}, list.removeButton(), up));
    list.add(row, (field) => {
      const [kind, given] = [kinds[choice.value], before()];
      if (given && fields.every(({ value }, place) => value === initial[place])) return given;
      // A field changes line breaks, so one that was not touched gives back the text that it began with.
      const texts = fields.map((control, place) => {
        if (given && control.value === initial[place]) return kind?.show(given)[place] ?? "";
        return control instanceof HTMLTextAreaElement ? control.value : control.value.trim();
      });
      return { ...given, ...kind?.read(texts, field) };
    });
    fill();
    return choice;
  }

  steps.forEach(add);
  const more = addButton(t("Add"), add);
  return {
    element: h("fieldset.steps.wide", { "data-field": field }, h("legend", {}, title), list.element, more),
    /** @param {string} parent What comes before the list's name in the API, such as `escalate[0].`. */
    read: (parent = "") => list.read(parent + field),
  };
}

/**
 * @param {Input} wanted
 * @param {string | undefined} value
 * @param {boolean} required
 */
function control([label, example, form], value, required) {
  const attributes = { "aria-label": label, required };
  if (Array.isArray(form)) {
    const isUnlisted = value && !form.some(([option]) => option === value);
    return /** @type {HTMLSelectElement} */ (
      select("", isUnlisted ? [[value, value], ...form] : form, value, attributes)
    );
  }
  const typed = { ...attributes, placeholder: example ?? label };
  return /** @type {HTMLInputElement | HTMLTextAreaElement} */ (
    form ? textarea("", value ?? "", { ...typed, rows: 2 }) : input("", { ...typed, value })
  );
}
