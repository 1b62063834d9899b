// Shows why a form was refused: beside the field at fault if the form has one, and otherwise above its buttons.

import { ApiError } from "../core/api.js";
import { h } from "../core/dom.js";
import { messageOf } from "./actions.js";
import { icon } from "./icons.js";

/** @param {HTMLFormElement} form */
export function clearRefusals(form) {
  form.querySelectorAll("[data-refusal]").forEach((message) => message.remove());
  form.querySelectorAll("[aria-invalid]").forEach((control) => control.removeAttribute("aria-invalid"));
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement} general Where a message goes that belongs to no field.
 * @param {unknown} error
 */
export function showRefusal(form, general, error) {
  const place = error instanceof ApiError && error.field ? placeOf(form, error.field) : undefined;
  if (!(place && error instanceof ApiError)) {
    const tone = error instanceof ApiError && error.uncertain ? ".caution" : "";
    return general.append(h(`p.refusal${tone}`, { "data-refusal": true }, icon("warning"), messageOf(error)));
  }
  place.append(h("p.field-error", { "data-refusal": true, role: "alert" }, error.message));
  const control = place.querySelector("input, textarea");
  control?.setAttribute("aria-invalid", "true");
  if (control instanceof HTMLElement) control.focus();
}

/**
 * The part of the form that holds a field of the API, such as `timeout`, `selector.tags` or `notify[1].webhook`.
 * @param {Element} form
 * @param {string} field
 * @returns {Element | undefined}
 */
function placeOf(form, field) {
  const [, name = "", index, inner] = /^(?:selector\.)?(\w+)(?:\[(\d+)\](?:\.(\w+\[.*))?)?/.exec(field) ?? [];
  const named = form.querySelector(`[name="${name}"], [data-field="${name}"]`)?.closest(".field, fieldset");
  const step = index && named?.querySelectorAll(":scope > ol > li > div")[Number(index)];
  return named?.checkVisibility() ? (step && inner && placeOf(step, inner)) || step || named : undefined;
}
