// Forms in dialogs. The daemon checks what is entered; a refusal is shown in the form, with nothing that was typed lost.

import { ApiError } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { parseJson } from "../core/json.js";
import { refreshAll } from "../core/poll.js";
import { messageOf, notify } from "./actions.js";
import { clearRefusals, showRefusal } from "./refusal.js";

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
 * @param {boolean} [form.cancellable] False for one that only tells of something that has happened.
 */
export function openForm({ title, body, verb, submit, changed, dangerous, cancellable = true }) {
  const refusal = h("div", { role: "alert" });
  /** @type {Entered} */
  const entered = (name) => String(new FormData(form).get(name) ?? "").trim();
  let wasUncertain = false;

  /** @param {boolean} busy A request that has left cannot be called back, so the form cannot be cancelled then. */
  function setBusy(busy) {
    form.ariaBusy = busy ? "true" : null;
    cancel.toggleAttribute("disabled", busy);
    dialog.setAttribute("closedby", busy ? "none" : "closerequest");
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (form.ariaBusy) return;
    setBusy(true);
    clearRefusals(form);
    try {
      await submit(entered);
      setBusy(false);
      dialog.close();
    } catch (error) {
      setBusy(false);
      // A conflict after a save that got no answer is most likely with that save itself.
      const isOwnConflict = wasUncertain && error instanceof ApiError && error.status === 412;
      const shown = isOwnConflict
        ? new Error(t("Your earlier attempt seems to have been saved. Close this and check."))
        : error;
      wasUncertain ||= error instanceof ApiError && Boolean(error.uncertain);
      if (dialog.open) showRefusal(form, refusal, shown);
      else notify(messageOf(shown), "bad");
    }
    refreshAll();
  }

  function onclose() {
    if (form.ariaBusy) notify(t("The request had left already, and may still take effect."), "bad");
    dialog.remove();
  }

  /** @param {MouseEvent} event */
  const ignoreDoubleClick = (event) => void (event.detail > 1 && event.preventDefault());
  /** @param {Event} event */
  const oncancel = (event) => void (form.ariaBusy && event.preventDefault());
  const cancel = h("button.button", { type: "button", onclick: () => dialog.close() }, t("Cancel"));
  const buttons = [
    cancellable && cancel,
    h(`button.button.primary${dangerous ? ".danger" : ""}`, { onclick: ignoreDoubleClick }, verb),
  ];
  const content = [h("h2", {}, title), h("div.fields", {}, body), refusal, h("footer", {}, buttons)];
  const form = /** @type {HTMLFormElement} */ (h("form", { onsubmit, oninput: () => changed?.(entered) }, content));
  const dialog = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-label": title, onclose, oncancel }, form));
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
 * @param {string} field The field to show an error beside.
 * @param {string} text
 */
export function parsed(field, text) {
  try {
    return parseJson(text);
  } catch {
    const advice = t("This is not valid JSON. Names and text need double quotes, as in {example}.", {
      example: '{"delay": 5}',
    });
    throw new ApiError(400, advice, { field });
  }
}

/**
 * A name that goes into the path of a request, where the daemon could not say which field it came from.
 * @param {Entered} entered
 * @param {string} field
 */
export function keyIn(entered, field) {
  if (/^[^/+#]+$/.test(entered(field))) return entered(field);
  throw new ApiError(400, t("Enter a name without /, + or #."), { field });
}
