// The part of an alarm rule's form that lists who else is paged, and when.

import { h } from "../../core/dom.js";
import { setting } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { field, input, select } from "../../ui/form.js";
import { addButton, itemList } from "../../ui/items.js";
import { stepEditor } from "../../ui/steps.js";

/**
 * @param {EscalationStep[]} steps
 * @param {Record<string, import("../../ui/steps.js").Kind>} receivers
 * @param {[value: string, label: string][]} schedules
 */
export function escalationEditor(steps, receivers, schedules) {
  const list = itemList(t("Remove the step"));

  /** @param {EscalationStep} [step] */
  function add(step) {
    const time = { value: step && setting(step.after), placeholder: "15m", required: true };
    const after = /** @type {HTMLInputElement} */ (input("", time));
    const schedule = /** @type {HTMLSelectElement} */ (
      select("", [["", t("At any time")], ...schedules], step?.schedule)
    );
    const channels = stepEditor("notify", t("Also notify"), receivers, step?.notify ?? [{}]);
    const fields = h("div.fields", {}, field(t("After"), after), field(t("Schedule"), schedule), channels.element);
    list.add(h("li", {}, fields, list.removeButton()), (name) => ({
      after: after.value.trim(),
      schedule: schedule.value || undefined,
      notify: channels.read(`${name}.`),
    }));
    return after;
  }

  steps.forEach(add);
  const more = addButton(t("Add a step"), add);
  const legend = h("legend", {}, t("If nobody acknowledges it"));
  return {
    element: h("fieldset.steps.escalation.wide", { "data-field": "escalate" }, legend, list.element, more),
    read: () => list.read("escalate"),
  };
}
