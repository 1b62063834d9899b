// The part of an alarm rule's form that lists who else is paged, and when.

import { h } from "../../core/dom.js";
import { setting } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { field, input, select } from "../../ui/form.js";
import { icon } from "../../ui/icons.js";
import { stepEditor } from "../../ui/steps.js";

/**
 * @param {EscalationStep[]} steps
 * @param {Record<string, import("../../ui/steps.js").Kind>} receivers
 * @param {[value: string, label: string][]} schedules
 */
export function escalationEditor(steps, receivers, schedules) {
  /** @type {Map<Element, (index: number) => object>} */
  const readers = new Map();
  const list = h("ol");

  /** @param {EscalationStep} [step] */
  function add(step) {
    const time = { value: step && setting(step.after), placeholder: "15m", required: true };
    const after = /** @type {HTMLInputElement} */ (input("", time));
    const schedule = /** @type {HTMLSelectElement} */ (
      select("", [["", t("At any time")], ...schedules], step?.schedule)
    );
    const channels = stepEditor("notify", t("Also notify"), receivers, step?.notify ?? [{}]);
    const remove = { type: "button", "aria-label": t("Remove the step"), onclick: () => row.remove() };
    const fields = h("div.fields", {}, field(t("After"), after), field(t("Schedule"), schedule), channels.element);
    const row = h("li", {}, fields, h("button.button", remove, icon("close")));
    readers.set(row, (index) => ({
      after: after.value.trim(),
      schedule: schedule.value || undefined,
      notify: channels.read(`escalate[${index}].`),
    }));
    list.append(row);
    return after;
  }

  steps.forEach(add);
  const more = h("button.button", { type: "button", onclick: () => add().focus() }, icon("plus"), t("Add a step"));
  const legend = h("legend", {}, t("If nobody acknowledges it"));
  return {
    element: h("fieldset.steps.escalation.wide", { "data-field": "escalate" }, legend, list, more),
    read: () => [...list.children].flatMap((row, index) => readers.get(row)?.(index) ?? []),
  };
}
