// One device: its status and the reason for it, its past, its readings, and what the hooks did about it.

import { devicesAddress } from "../../core/address.js";
import { get, path } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { SECOND, measuredSpan } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { session } from "../../core/session.js";
import { action } from "../../ui/actions.js";
import { range, rangeChoices } from "../../ui/axis.js";
import { live } from "../../ui/live.js";
import { aside, card, deviceLink, facts, heading, lastHeard, tags } from "../../ui/parts.js";
import { loadPage } from "../../ui/table.js";
import { trailCard } from "../accounts/audit.js";
import { openSilenceForm } from "../alarms/silences.js";
import { openBatchForm } from "../batches/form.js";
import { confirmDeletion, openDeviceForm } from "./forms.js";
import { activity, alarms, loadActivity, readings, transitions, versions } from "./records.js";
import { rhythm } from "./rhythm.js";
import { timeline } from "./timeline.js";
import { loadVerdict, verdict } from "./verdict.js";

const ENTRIES_SHOWN = 10;
const SOURCES = {
  device: t("its own"),
  product: t("from its product"),
  default: t("the default"),
  learned: t("learned from its reports"),
};

/** @param {string} key */
export function deviceScreen(key) {
  const route = path`/devices/${key}`;
  const changes = () =>
    loadPage((paging) => get(`${route}/history`, { type: "transition", ...paging }), ENTRIES_SHOWN, "changesPage");
  const firing = () => get("/alarms", { state: "firing", device: key });
  const summary = () => Promise.all([get(route), get("/devices", { gateway: key, pageSize: 1 })]);
  const actions = [
    action(t("Send a command"), () => openBatchForm({ key })),
    action(t("Silence"), () => openSilenceForm({ deviceKey: key })),
    action(t("Delete"), () => confirmDeletion(key), { style: "danger" }),
  ];
  const main = [
    live(firing, alarms, 3000, { optional: true }),
    card(
      t("Timeline"),
      live(() => get(`${route}/uptime`, { range: range() }), timeline, 3000),
      rangeChoices(),
    ),
    card(
      t("Reports"),
      live(() => get(`${route}/rhythm`), rhythm, 5000),
    ),
    card(t("Changes"), live(changes, transitions, 3000)),
    card(
      t("What the hooks did"),
      live(() => loadActivity(route, ENTRIES_SHOWN), activity, 3000),
    ),
    trailCard(`devices/${key}`),
  ];
  const side = [
    card(
      t("Latest readings"),
      live(() => get(`${route}/latest`), readings),
    ),
    card(
      t("Details"),
      live(summary, details, 5000),
      action(t("Edit"), () => openDeviceForm(key)),
    ),
    live(() => get(`${route}/versions`), versions, 5000, { optional: true }),
  ];
  return [
    heading(key, { parent: [t("Devices"), "#/devices"], actions }),
    live(() => loadVerdict(route), verdict, 1000, { subject: true }),
    h("div.columns", {}, h("div.stack", {}, main), h("div.stack", {}, side)),
  ];
}

/**
 * @param {[string, string]} entry
 * @returns {[string, HTMLElement]}
 */
const attribute = ([name, value]) => [name, h("a.key", { href: devicesAddress({ [`attr.${name}`]: value }) }, value)];

/** @param {[Device, Page<Device>]} loaded */
function details([device, children]) {
  const { deviceKey, productKey, gateway, schedule, scheduleSource } = device;
  const behind = t("{n} device|{n} devices", { n: children.total });
  const scheduleName = session.hasScope ? schedule : h("a", { href: "#/rules" }, schedule);
  return facts([
    [t("Name"), device.name],
    [t("Product"), h("a", { href: devicesAddress({ product: productKey }) }, productKey)],
    [t("Tags"), tags(device.tags)],
    ...Object.entries(device.attributes).map(attribute),
    [t("Aliases"), device.aliases.join(", ")],
    [t("Gateway"), gateway && deviceLink(gateway)],
    [t("Gateway for"), children.total > 0 && h("a", { href: devicesAddress({ gateway: deviceKey }) }, behind)],
    [t("Timeout"), [measuredSpan(device.timeout * SECOND), aside(timeoutSource(device))]],
    [t("Schedule"), scheduleSource && [scheduleName, aside(SOURCES[scheduleSource])]],
    [t("Last heard"), lastHeard(device)],
  ]);
}

/** @param {Device} device */
function timeoutSource({ timeoutSource, learning }) {
  if (learning?.basis === "product") return t("from its product's other devices, until its own is learned");
  return learning?.basis === "fixed" ? t("until one is learned") : SOURCES[timeoutSource];
}
