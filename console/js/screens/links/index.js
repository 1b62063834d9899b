// The devices whose timeout is learned, starting with the one that loses the most reports.

import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { SECOND, measuredSpan, wholePercent } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { selectorQuery, selectsAll } from "../../core/selector.js";
import { live } from "../../ui/live.js";
import { aside, deviceLink, empty, heading } from "../../ui/parts.js";
import { statusBadge } from "../../ui/status.js";
import { loadPage, pager, table } from "../../ui/table.js";
import { filterBar, filters, statusChoices } from "../devices/filters.js";

/** The daemon reads every selected device to rank them, and losses change slowly. */
const REFRESH = 30 * SECOND;

export function linksScreen() {
  const load = () => loadPage((paging) => get("/links", { ...selectorQuery(filters()), ...paging }));
  return [
    heading(t("Link quality"), { parent: [t("Devices"), "#/devices"] }),
    filterBar(),
    h("section.card", {}, h("header", {}, statusChoices()), live(load, render, REFRESH)),
  ];
}

/** @param {Page<LinkQuality>} page */
function render(page) {
  if (!page.total) {
    const advice = t("A device is listed here when its timeout is auto and it has sent about ten reports.");
    return empty("zigzag", selectsAll(filters()) ? t("No link has been measured") : t("No device matches"), advice);
  }
  const rows = table(page.items, ({ deviceKey }) => deviceKey, [
    [t("Device"), ({ deviceKey }) => deviceLink(deviceKey)],
    [t("Status"), ({ status }) => statusBadge(status)],
    [t("Reports lost"), ({ loss }) => (loss === null ? "–" : wholePercent(loss))],
    [t("Reports every"), ({ period }) => (period ? measuredSpan(period * SECOND) : aside(t("no period")))],
    [t("Timeout"), ({ timeout }) => measuredSpan(timeout * SECOND)],
    [t("Product"), ({ productKey }) => productKey],
  ]);
  return [rows, pager(page)];
}
