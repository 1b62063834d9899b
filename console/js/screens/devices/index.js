// The fleet, a page at a time. The daemon searches and filters, so its size makes no difference here.

import { devicesAddress } from "../../core/address.js";
import { get } from "../../core/api.js";
import { now } from "../../core/clock.js";
import { h } from "../../core/dom.js";
import { fullTime, span } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { selectorQuery, selectsAll } from "../../core/selector.js";
import { action } from "../../ui/actions.js";
import { howToReport, loadIngest } from "../../ui/first-report.js";
import { live } from "../../ui/live.js";
import { attributeTags, badge, empty, heading, lastHeard, namedDeviceLink, tags } from "../../ui/parts.js";
import { lookOf, why } from "../../ui/status.js";
import { loadPage, pager, table } from "../../ui/table.js";
import { openBatchForm } from "../batches/form.js";
import { openNewDeviceForm } from "../device/forms.js";
import { exportLink } from "./export.js";
import { filterBar, filters, statusChoices } from "./filters.js";
import { openImportForm } from "./import.js";

const ATTRIBUTES_SHOWN = 3;

export function devicesScreen() {
  const actions = [
    h("a.button", { href: "#/links" }, t("Link quality")),
    exportLink(),
    action(t("Import"), openImportForm),
    action(t("Send a command"), () => openBatchForm({ selector: filters() }), { shape: "send" }),
    action(t("Add a device"), openNewDeviceForm, { style: "primary", shape: "plus" }),
  ];
  const total = h("span.aside", { role: "status" });
  /** @param {Page<Device>} page */
  const render = (page) => {
    const text = t("{n} device|{n} devices", { n: page.total });
    if (total.textContent !== text) total.textContent = text;
    return page.total ? [deviceTable(page.items), pager(page)] : nothing();
  };
  async function load() {
    /** @type {Page<Device>} */
    const page = await loadPage((paging) => get("/devices", { ...selectorQuery(filters()), ...paging }));
    if (!page.total) await loadIngest();
    return page;
  }
  const list = live(load, render);
  return [
    heading(t("Devices"), { actions }),
    filterBar(),
    h("section.card", {}, h("header", {}, statusChoices(), total), list),
  ];
}

/** @param {Device[]} devices */
function deviceTable(devices) {
  return table(devices, (device) => device.deviceKey, [
    [t("Device"), namedDeviceLink],
    [t("Status"), (device) => badge(lookOf(device))],
    [t("For"), ({ since }) => h("time", { title: fullTime(since) }, span(Math.max(0, now() - since)))],
    [t("Why"), why, "quiet"],
    [t("Last heard"), lastHeard],
    [t("Product"), ({ productKey }) => productKey],
    [t("Tags and attributes"), (device) => [tags(device.tags), " ", attributeTags(shownAttributes(device))], "long"],
  ]);
}

/** @param {Device} device */
const shownAttributes = ({ attributes }) => Object.fromEntries(Object.entries(attributes).slice(0, ATTRIBUTES_SHOWN));

function nothing() {
  if (!selectsAll(filters())) {
    return empty("search", t("No device matches"), h("a", { href: devicesAddress({}) }, t("Clear the filters")));
  }
  return empty("device", t("No devices yet"), howToReport());
}
