// The fleet, a page at a time. The daemon searches and filters, so its size makes no difference here.

import { address, devicesAddress } from "../../core/address.js";
import { get } from "../../core/api.js";
import { now } from "../../core/clock.js";
import { h } from "../../core/dom.js";
import { fullTime, span } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { action } from "../../ui/actions.js";
import { live } from "../../ui/live.js";
import { aside, deviceLink, empty, heading, tags, timeAgo } from "../../ui/parts.js";
import { because, statusBadge } from "../../ui/status.js";
import { loadPage, pager, table } from "../../ui/table.js";
import { openBatchForm } from "../batches/form.js";
import { openNewDeviceForm } from "../device/forms.js";
import { filterBar, filters, statusChoices } from "./filters.js";

export function devicesScreen() {
  const actions = [
    action(t("Send a command"), () => openBatchForm({ filters: filters() }), { shape: "send" }),
    action(t("Add a device"), openNewDeviceForm, { style: "primary", shape: "plus" }),
  ];
  const total = h("span.aside", { role: "status" });
  /** @param {Page<Device>} page */
  const render = (page) => {
    const text = t("{n} device|{n} devices", { n: page.total });
    if (total.textContent !== text) total.textContent = text;
    return page.total ? [deviceTable(page.items), pager(page)] : nothing();
  };
  const list = live(() => loadPage((paging) => get("/devices", { ...filters(), ...paging })), render);
  return [
    heading(t("Devices"), { actions }),
    filterBar(),
    h("section.card", {}, h("header", {}, statusChoices(), total), list),
  ];
}

/** @param {Device[]} devices */
function deviceTable(devices) {
  return table(devices, (device) => device.deviceKey, [
    [t("Device"), ({ deviceKey, name }) => [deviceLink(deviceKey), name && aside(name)]],
    [t("Status"), ({ status }) => statusBadge(status)],
    [t("For"), ({ since }) => h("time", { title: fullTime(since) }, span(Math.max(0, now() - since)))],
    [t("Why"), ({ reason, status, enabled }) => because(why(reason, status, enabled)), "quiet"],
    [t("Last heard"), ({ lastSeen }) => (lastSeen ? timeAgo(lastSeen) : t("never"))],
    [t("Product"), ({ productKey }) => productKey],
    [t("Tags"), (device) => tags(device.tags)],
  ]);
}

/**
 * @param {string} reason That of the last transition, which says nothing of these two states.
 * @param {Status} status
 * @param {boolean} enabled
 */
const why = (reason, status, enabled) =>
  !enabled ? "disabled" : status === "unstable" && reason !== "snapshot" ? "flapping" : reason;

function nothing() {
  if (Object.keys(address().query).some((name) => name !== "page")) {
    return empty("search", t("No device matches"), h("a", { href: devicesAddress({}) }, t("Clear the filters")));
  }
  return empty("device", t("No devices yet"), t("A device appears here with its first report."));
}
