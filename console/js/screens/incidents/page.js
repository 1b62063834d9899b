// One incident: its cause, the course of its group's reports and failures, its devices and its timeline.

import { devicesAddress } from "../../core/address.js";
import { get, path } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { number } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { selectorQuery } from "../../core/selector.js";
import { action } from "../../ui/actions.js";
import { live } from "../../ui/live.js";
import { aside, badge, card, facts, heading, lastHeard, namedDeviceLink, timeOf } from "../../ui/parts.js";
import { lookOf } from "../../ui/status.js";
import { table } from "../../ui/table.js";
import { levelBadge } from "../alarms/alarm.js";
import { openSilenceForm } from "../alarms/silences.js";
import { acknowledgeButton, causeText, extent, standing } from "./incident.js";
import { incidentPlot } from "./plot.js";

const DEVICES_SHOWN = 10;

/** @type {Record<string, string>} */
const HAPPENINGS = {
  suspected: t("Suspected, before any timeout"),
  opened: t("Opened"),
  confirmed: t("Confirmed by timeouts"),
  renamed: t("Renamed"),
  grown: t("Many more devices are down"),
  acknowledged: t("Acknowledged"),
  recovering: t("Most devices are back"),
  resolved: t("Resolved"),
};

/** @param {string} id */
export function incidentScreen(id) {
  async function load() {
    /** @type {IncidentDetails} */
    const incident = await get(path`/incidents/${id}`);
    const read = (/** @type {string} */ key) => get(path`/devices/${key}`).catch(() => []);
    /** @type {Device[]} */
    const devices = (await Promise.all(incident.deviceKeys.slice(0, DEVICES_SHOWN).map(read))).flat();
    return { incident, devices };
  }
  return live(load, render, 2000, { subject: true });
}

/** @param {{ incident: IncidentDetails, devices: Device[] }} loaded */
function render({ incident, devices }) {
  const { cause, rule, level, since, selector, mergedInto, state } = incident;
  const actions = [
    acknowledgeButton(incident),
    state === "open" && action(t("Silence"), () => openSilenceForm({ selector, rule }), { shape: "muted" }),
  ];
  const about = facts([
    [t("State"), standing(incident)],
    [t("Part of"), mergedInto && h("a", { href: path`#/incidents/${mergedInto}` }, t("the larger incident"))],
    [t("Began"), timeOf(since)],
    [t("Offline"), state === "open" && number(incident.offline)],
    [t("Level"), levelBadge(level)],
    [t("Rule"), rule],
  ]);
  const early = t("They count as online until their timeouts run out.");
  const whyOnline = state === "open" && incident.suspected && h("p.padded", {}, aside(early));
  const all = h("a", { href: devicesAddress(selectorQuery(selector)) }, t("See all"));
  return [
    heading(causeText(cause, selector), { parent: [t("Incidents"), "#/incidents"], note: extent(incident), actions }),
    h(
      "div.columns",
      {},
      h(
        "div.stack",
        {},
        card(t("Reports and failures"), incidentPlot(incident)),
        card(t("Devices"), [whyOnline, deviceTable(devices)], all),
      ),
      h("div.stack", {}, card(t("Incident"), about), card(t("Timeline"), timeline(incident))),
    ),
  ];
}

/** @param {Device[]} devices */
function deviceTable(devices) {
  return table(devices, (device) => device.deviceKey, [
    [t("Device"), namedDeviceLink],
    [t("Status"), (device) => badge(lookOf(device))],
    [t("Last heard"), lastHeard],
  ]);
}

/** @param {IncidentDetails} incident */
function timeline({ timeline, since, selector }) {
  const entries = timeline.map(({ at, type, cause, count }) =>
    h(
      "li",
      {},
      h("div", {}, HAPPENINGS[type] ?? type, aside(causeText(cause, selector), " · ", t("{n} down", { n: count }))),
      timeOf(at),
    ),
  );
  return h("ul.rows", {}, h("li", {}, t("The first device failed"), h("div", {}, timeOf(since))), entries);
}
