// Silences: the list, and the form that starts one.

import { get, path, send } from "../../core/api.js";
import { now } from "../../core/clock.js";
import { span } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { action, notify } from "../../ui/actions.js";
import { field, input, listed, openForm } from "../../ui/form.js";
import { live } from "../../ui/live.js";
import { aside, empty, timeOf } from "../../ui/parts.js";
import { enteredScope, scopeFields, scopeOf } from "../../ui/scope.js";
import { table } from "../../ui/table.js";

export function silenceList() {
  /** @param {Page<Silence>} page */
  const render = ({ items }) => {
    if (!items.length) return empty("muted", t("No silences"), t("A silence holds back notifications for a while."));
    return table(items, (silence) => silence.id, [
      [t("Devices"), (silence) => [scopeOf(silence), silence.comment && aside(silence.comment)]],
      [t("Rule"), ({ rule }) => rule ?? t("Every rule")],
      [t("Starts"), ({ startsAt }) => timeOf(startsAt)],
      [t("Ends"), ({ endsAt }) => t("in {span}", { span: span(Math.max(0, endsAt - now())) })],
      [t("Actions"), ({ id }) => action(t("End now"), () => send("DELETE", path`/silences/${id}`)), "buttons"],
    ]);
  };
  return live(() => get("/silences", { pageSize: 1000 }), render, 5000);
}

/** @param {{ deviceKey: string, rule?: string }} [about] */
export function openSilenceForm(about) {
  const keys = about && [about.deviceKey];
  openForm({
    title: t("New silence"),
    body: [
      field(t("How long"), input("duration", { value: "1h", required: true }), { hint: t("Such as 30m, 2h or 1d.") }),
      field(t("Rule"), input("rule", { value: about?.rule, placeholder: t("Any") })),
      field(t("Device keys"), input("keys", { value: about?.deviceKey, placeholder: t("Any") }), {
        hint: t("With commas between them."),
        wide: true,
      }),
      scopeFields(),
      field(t("Comment"), input("comment"), { wide: true }),
    ],
    verb: t("Silence"),
    async submit(entered) {
      await send("POST", "/silences", {
        ...enteredScope(entered),
        deviceKeys: entered("keys") ? listed(entered("keys"), keys) : undefined,
        rule: entered("rule") || undefined,
        duration: entered("duration"),
        comment: entered("comment") || undefined,
      });
      notify(t("Silenced"));
    },
  });
}
