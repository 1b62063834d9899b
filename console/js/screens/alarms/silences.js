// Silences: the list, and the form that starts one.

import { idempotencyKey, path, send } from "../../core/api.js";
import { now } from "../../core/clock.js";
import { h } from "../../core/dom.js";
import { span } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { action, notify } from "../../ui/actions.js";
import { checkbox, field, input, openForm } from "../../ui/form.js";
import { live } from "../../ui/live.js";
import { getAll } from "../../ui/named.js";
import { aside, empty, timeOf } from "../../ui/parts.js";
import { listEditor } from "../../ui/rows.js";
import { describeSelector, requireConsent, selectorEditor } from "../../ui/selector.js";
import { table } from "../../ui/table.js";
import { scheduleField } from "../schedules/form.js";

export function silenceList() {
  /** @param {Page<Silence>} page */
  const render = ({ items }) => {
    if (!items.length) return empty("muted", t("No silences"), t("A silence holds back notifications for a while."));
    return table(items, (silence) => silence.id, [
      [t("Devices"), (silence) => [describeSelector(silence), silence.comment && aside(silence.comment)]],
      [t("Rule"), ({ rule, level }) => [rule ?? t("Every rule"), level && aside(level)]],
      [t("Starts"), ({ startsAt, schedule }) => (schedule ? t("during {schedule}", { schedule }) : timeOf(startsAt))],
      [t("Ends"), ({ endsAt }) => (endsAt ? t("in {span}", { span: span(Math.max(0, endsAt - now())) }) : t("Never"))],
      [t("Actions"), ({ id }) => action(t("End now"), () => send("DELETE", path`/silences/${id}`)), "buttons"],
    ]);
  };
  return live(() => getAll("/silences"), render, 5000);
}

/** @param {{ deviceKey?: string, selector?: Selector, rule?: string }} [about] */
export async function openSilenceForm(about) {
  const keys = listEditor(
    "deviceKeys",
    t("Device keys"),
    { label: t("Device key") },
    about?.deviceKey ? [about.deviceKey] : [],
  );
  const [selector, once] = [selectorEditor({ ...about?.selector, enabled: undefined }), idempotencyKey()];
  const consent = checkbox("all", t("Yes, silence every alarm of the whole fleet"));
  const named = h("output.wide");
  const duration = /** @type {HTMLInputElement} */ (input("duration", { value: "1h", required: true }));
  const recurs = await scheduleField(
    undefined,
    t("None: once, from now"),
    t("With a schedule, it holds whenever that is open."),
  );
  openForm({
    title: t("New silence"),
    body: [
      field(t("How long"), duration, { hint: t("Such as 30m, 2h or 1d.") }),
      recurs,
      field(t("Rule"), input("rule", { value: about?.rule, placeholder: t("Any") })),
      field(t("Comment"), input("comment")),
      checkbox("maintenance", t("It is maintenance, which availability reports leave out"), !about),
      keys.element,
      selector.element,
      named,
      consent,
    ],
    verb: t("Silence"),
    changed(entered) {
      duration.disabled = Boolean(entered("schedule"));
      const n = new Set(keys.read()).size;
      // With keys alone, the selector's count would say "the whole fleet".
      [named.hidden, selector.matches.hidden] = [!n, n > 0 && selector.isEmpty(entered)];
      named.textContent = t("Only the {n} device that is named.|Only the {n} devices that are named.", { n });
      requireConsent(consent, !n && !entered("rule") && selector.isEmpty(entered));
      selector.count(entered);
    },
    async submit(entered) {
      const silence = {
        ...selector.read(entered),
        deviceKeys: keys.read(),
        rule: entered("rule") || undefined,
        duration: entered("duration") || undefined,
        schedule: entered("schedule") || undefined,
        maintenance: Boolean(entered("maintenance")),
        comment: entered("comment") || undefined,
      };
      await send("POST", "/silences", silence, once);
      notify(t("Silenced"));
    },
  });
}
