// How one alarm is shown and handled, wherever it appears.

import { path } from "../../core/api.js";
import { span } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { action } from "../../ui/actions.js";
import { aside, badge, deviceLink } from "../../ui/parts.js";
import { because } from "../../ui/status.js";
import { openAcknowledgeForm } from "./acknowledge.js";
import { openSilenceForm } from "./silences.js";

/** @import { Look } from "../../ui/parts.js" */

/** @type {Map<string, Look>} */
export const LEVELS = new Map([
  ["critical", { tone: "bad", shape: "warning", label: t("Critical") }],
  ["warning", { tone: "warn", shape: "bell", label: t("Warning") }],
  ["info", { tone: "busy", shape: "dash", label: t("Info") }],
]);

/** @type {Record<string, string>} */
const RESOLUTIONS = {
  recovered: t("The device recovered"),
  notice: t("It was only a notice"),
  disabled: t("The device was disabled"),
  deleted: t("The device was deleted"),
  withdrawn: t("The rule no longer applies"),
};

/** @param {string} level Any word. */
export const levelBadge = (level) => badge(LEVELS.get(level) ?? { tone: "idle", shape: "bell", label: level });

/** @param {Alarm} alarm */
export function subject({ deviceKey, trigger, reason, covered, cause: blindness }) {
  if (trigger === "blind") return [t("The daemon cannot hear the fleet"), aside(blindness)];
  const behind = covered > 0 && ` · ${t("{n} device behind it|{n} devices behind it", { n: covered })}`;
  const cause = because(trigger === "unstable" ? "flapping" : reason);
  return [deviceLink(deviceKey), aside(trigger === "neverSeen" ? t("It has never been heard") : cause, behind)];
}

/** @param {Alarm} alarm */
export function handling({
  raisedAt,
  resolvedAt,
  resolution,
  trigger,
  acknowledged,
  acknowledgedBy,
  comment,
  silencedBy,
}) {
  if (resolvedAt) {
    const label = t("Resolved after {span}", { span: span(resolvedAt - raisedAt) });
    const hearsAgain = trigger === "blind" && resolution === "recovered" && t("Hears the fleet");
    return [
      badge({ tone: "good", shape: "check", label }),
      aside(hearsAgain || (RESOLUTIONS[resolution ?? ""] ?? resolution)),
    ];
  }
  const said = [acknowledgedBy, comment].filter(Boolean).join(": ");
  return [
    acknowledged && badge({ tone: "busy", shape: "check", label: t("Acknowledged") }),
    " ",
    silencedBy && badge({ tone: "idle", shape: "muted", label: t("Silenced") }),
    !acknowledged && !silencedBy && badge({ tone: "bad", shape: "bell", label: t("Firing") }),
    said && aside(said),
  ];
}

/** @param {Alarm} alarm */
export function alarmActions(alarm) {
  const acknowledge = () => openAcknowledgeForm(path`/alarms/${alarm.id}/ack`, `${alarm.deviceKey} · ${alarm.rule}`);
  if (alarm.state !== "firing") return [];
  return [
    !alarm.acknowledged && action(t("Acknowledge"), acknowledge),
    !alarm.silencedBy && action(t("Silence"), () => openSilenceForm(alarm)),
  ];
}
