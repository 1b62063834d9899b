// How one incident is shown and handled, wherever it appears.

import { path } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { span } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { action } from "../../ui/actions.js";
import { aside, badge, timeAgo } from "../../ui/parts.js";
import { table } from "../../ui/table.js";
import { openAcknowledgeForm } from "../alarms/acknowledge.js";
import { levelBadge } from "../alarms/alarm.js";

/** @type {Record<string, string>} */
const RESOLUTIONS = {
  recovered: t("Its devices are back"),
  passed: t("It passed before any timeout"),
  merged: t("It is part of a larger incident"),
  withdrawn: t("The rule no longer applies"),
};

/**
 * @param {Record<string, string>} cause
 * @param {Selector} selector Without a cause, it is that of the rule.
 */
export function causeText(cause, selector) {
  const terms = Object.entries(cause).map(([name, value]) => `${name}=${value}`);
  return (
    terms.join(t(" and ")) || (Object.keys(selector).length ? t("All of the rule's devices") : t("The whole fleet"))
  );
}

/** @param {Incident} incident */
export function extent({ state, suspected, count, of, cause }) {
  if (state === "resolved") return t("{count} of {of} devices were down", { count, of });
  if (!Object.keys(cause).length) return t("{count} of {of} devices are silent, and the broker answers", { count, of });
  return t(suspected ? "{count} of {of} devices are silent" : "{count} of {of} devices are down", { count, of });
}

/** @param {Incident} incident */
export function standing({ openedAt, resolvedAt, resolution, suspected, acknowledged, acknowledgedBy, comment }) {
  if (resolvedAt) {
    const label = t("Resolved after {span}", { span: span(resolvedAt - openedAt) });
    return [badge({ tone: "good", shape: "check", label }), aside(RESOLUTIONS[resolution ?? ""] ?? resolution)];
  }
  const said = [acknowledgedBy, comment].filter(Boolean).join(": ");
  return [
    suspected
      ? badge({ tone: "warn", shape: "clock", label: t("Suspected") })
      : badge({ tone: "bad", shape: "cross", label: t("Confirmed") }),
    " ",
    acknowledged && badge({ tone: "busy", shape: "check", label: t("Acknowledged") }),
    said && aside(said),
  ];
}

/** @param {Incident} incident */
export function acknowledgeButton({ id, state, acknowledged, cause, selector }) {
  const open = () => openAcknowledgeForm(path`/incidents/${id}/ack`, causeText(cause, selector));
  return state === "open" && !acknowledged && action(t("Acknowledge"), open);
}

/** @param {Incident[]} incidents */
export function incidentTable(incidents) {
  /** @param {Incident} incident */
  const subject = (incident) => [
    h("a.key", { href: path`#/incidents/${incident.id}` }, causeText(incident.cause, incident.selector)),
    aside(extent(incident)),
  ];
  return table(incidents, (incident) => incident.id, [
    [t("Cause"), subject],
    [t("Level"), ({ level }) => levelBadge(level)],
    [t("Began"), ({ since }) => timeAgo(since)],
    [t("State"), standing, "long"],
    [t("Actions"), acknowledgeButton, "buttons"],
  ]);
}
