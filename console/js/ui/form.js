// Forms in dialogs. The daemon checks what is entered; a refusal is shown in the form, with nothing that was typed lost.

import { h, update } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { refreshAll } from "../core/poll.js";
import { messageOf } from "./actions.js";
import { icon } from "./icons.js";

/** @import { Attributes, Content } from "../core/dom.js" */
/** @typedef {(name: string) => string} Entered A field's text without spaces around it, or "". */

/**
 * @param {object} form
 * @param {string} form.title
 * @param {Content} form.body
 * @param {string} form.verb On the button that submits.
 * @param {(entered: Entered) => Promise<unknown>} form.submit
 * @param {(entered: Entered) => void} [form.changed] Called at the start too.
 * @param {boolean} [form.dangerous]
 */
export function openForm({ title, body, verb, submit, changed, dangerous }) {
  const refusal = h("div", { role: "alert" });
  const close = () => dialog.close();
  /** @type {Entered} */
  const entered = (name) => String(new FormData(form).get(name) ?? "").trim();

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    try {
      await submit(entered);
      close();
      refreshAll();
    } catch (error) {
      update(refusal, h("p.refusal", {}, icon("warning"), messageOf(error)));
    }
    form.ariaBusy = null;
  }

  const buttons = [
    h("button.button", { type: "button", onclick: close }, t("Cancel")),
    h(`button.button.primary${dangerous ? ".danger" : ""}`, {}, verb),
  ];
  const content = [h("h2", {}, title), h("div.fields", {}, body), refusal, h("footer", {}, buttons)];
  const form = /** @type {HTMLFormElement} */ (h("form", { onsubmit, oninput: () => changed?.(entered) }, content));
  const dialog = /** @type {HTMLDialogElement} */ (
    h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form)
  );
  document.body.append(dialog);
  changed?.(entered);
  dialog.showModal();
}

/**
 * @param {string} title
 * @param {string} consequence
 * @param {string} verb
 * @param {() => Promise<unknown>} submit
 */
export function confirm(title, consequence, verb, submit) {
  openForm({ title, body: h("p.wide", {}, consequence), verb, submit, dangerous: true });
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {{ hint?: string, wide?: boolean }} options
 */
export function field(label, control, { hint, wide } = {}) {
  const id = `hint-${control.getAttribute("name")}`;
  if (hint) control.setAttribute("aria-describedby", id);
  const parts = [h("label", {}, h("span", {}, label), control), hint && h("small", { id }, hint)];
  return h(wide ? "div.field.wide" : "div.field", {}, parts);
}

const AS_TYPED = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/**
 * @param {string} name
 * @param {Attributes} attributes
 */
export const input = (name, attributes = {}) => h("input", { name, ...AS_TYPED, ...attributes });

/**
 * @param {string} name
 * @param {string} text
 * @param {Attributes} attributes
 */
export const textarea = (name, text, attributes = {}) => h("textarea", { name, ...AS_TYPED, ...attributes }, text);

/**
 * @param {string} name
 * @param {[value: string, label: string][]} options
 * @param {string | null} [chosen]
 * @param {Attributes} attributes
 */
export function select(name, options, chosen, attributes = {}) {
  const items = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { name, ...attributes }, items);
}

/**
 * @param {string} name
 * @param {string} label
 */
export const checkbox = (name, label, checked = false) =>
  h("label.checkbox.wide", {}, h("input", { type: "checkbox", name, checked }), label);

/**
 * The items of a list as people type it, with Chinese commas too.
 * @param {string} text
 * @param {string[]} [shown] The items that the field began with. They may hold commas, so unchanged they are not split.
 */
export function listed(text, shown) {
  return text === shown?.join(", ") ? shown : text.split(/[,，]/).flatMap((item) => item.trim() || []);
}

/**
 * @param {string} label The field's, for the error.
 * @param {string} text
 */
export function parsed(label, text) {
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new Error(t("{field} is not valid JSON: {cause}", { field: label, cause: messageOf(cause) }), { cause });
  }
}
