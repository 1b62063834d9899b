// The form that acknowledges an alarm, an incident, or many alarms at once.

import { send } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { session } from "../../core/session.js";
import { notify } from "../../ui/actions.js";
import { field, input, openForm } from "../../ui/form.js";

const STORED_AS = "presenced.name";

/**
 * @param {string} route
 * @param {string} subject What is being acknowledged.
 */
export function openAcknowledgeForm(route, subject) {
  openForm({
    title: t("Acknowledge"),
    body: [
      h("p.wide", {}, subject),
      !["session", "proxy"].includes(session.signedInBy) &&
        field(t("Your name"), input("by", { value: localStorage.getItem(STORED_AS) })),
      field(t("Comment"), input("comment")),
    ],
    verb: t("Acknowledge"),
    async submit(entered) {
      await send("POST", route, { by: entered("by") || undefined, comment: entered("comment") || undefined });
      localStorage.setItem(STORED_AS, entered("by"));
      notify(t("Acknowledged"));
    },
  });
}
