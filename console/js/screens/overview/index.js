// The screen to keep open: the counts, their course, what has just changed, and the daemon's own health.

import { devicesAddress } from "../../core/address.js";
import { get } from "../../core/api.js";
import { now } from "../../core/clock.js";
import { h } from "../../core/dom.js";
import { SECOND, number, percent, span } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { range, rangeChoices } from "../../ui/axis.js";
import { bar } from "../../ui/bar.js";
import { icon } from "../../ui/icons.js";
import { live } from "../../ui/live.js";
import { aside, badge, card, deviceLink, empty, facts, heading, timeAgo, timeOf } from "../../ui/parts.js";
import { STATUS, STATUSES, because, statusBadge, statusParts } from "../../ui/status.js";
import { table } from "../../ui/table.js";
import { levelBadge, subject } from "../alarms/alarm.js";
import { chart } from "./chart.js";

const CHANGES_SHOWN = 12;
const ALARMS_SHOWN = 3;
const PRODUCTS_SHOWN = 6;

export function overviewScreen() {
  const stats = () => get("/stats");
  const series = live(() => get("/stats/series", { range: range() }), chart(), 5000);
  const alarms = live(() => get("/alarms", { state: "firing", pageSize: ALARMS_SHOWN }), firing);
  return [
    heading(t("Overview")),
    live(stats, figures, 1000),
    h(
      "div.columns",
      {},
      h(
        "div.stack",
        {},
        card(t("Devices online"), series, rangeChoices()),
        card(
          t("Recent changes"),
          live(() => get("/events/latest"), changes),
        ),
      ),
      h(
        "div.stack",
        {},
        card(t("Firing alarms"), alarms, h("a", { href: "#/alarms" }, t("See all"))),
        card(t("Daemon"), live(stats, health)),
        card(
          t("Products"),
          live(() => get("/products", { pageSize: 1000 }), products, 5000),
        ),
      ),
    ),
  ];
}

/** @param {Stats} stats */
function figures(stats) {
  /**
   * @param {import("../../ui/parts.js").Look} look
   * @param {Status | undefined} status
   * @param {string} note
   */
  const figure = ({ tone, shape, label }, status, note) =>
    h(
      `a.card.figure.${tone}`,
      { href: devicesAddress({ status }) },
      h("span", {}, icon(shape), label),
      h("b", {}, number(stats[status ?? "total"])),
      aside(note),
    );
  /** @param {Status} status */
  const share = (status) => t("{share} of the fleet", { share: percent(stats[status] / (stats.total || 1)) });
  return h(
    "div.figures",
    {},
    STATUSES.map((status) => figure(STATUS[status], status, share(status))),
    figure({ tone: "idle", shape: "device", label: t("Devices") }, undefined, t("known in all")),
  );
}

/** @param {FleetEvent[]} events */
function changes(events) {
  if (!events.length) return empty("clock", t("Nothing has changed lately"));
  return table(events.slice(0, CHANGES_SHOWN), (event) => event.id, [
    [t("Device"), ({ deviceKey }) => deviceLink(deviceKey)],
    [t("Change"), ({ type }) => statusBadge(type)],
    [t("Why"), ({ reason }) => because(reason), "quiet"],
    [t("Time"), ({ at }) => timeAgo(at), "end quiet"],
  ]);
}

/** @param {Page<Alarm>} page */
function firing({ items, total }) {
  if (!total)
    return h("p.padded", {}, h("span", {}, badge({ tone: "good", shape: "check", label: t("No alarm is firing") })));
  const rows = items.map((alarm) =>
    h(
      "li",
      { "data-key": alarm.id },
      h("div", {}, subject(alarm)),
      h("div", {}, levelBadge(alarm.level), aside(timeAgo(alarm.raisedAt))),
    ),
  );
  const more = total > items.length && h("li", {}, aside(t("and {n} more", { n: total - items.length })));
  return h("ul.rows", {}, rows, more);
}

/** @param {Stats} stats */
function health({ hearing, cause, watermark, recoveredAt, instances }) {
  const lag = now() - watermark;
  const state = hearing
    ? badge({ tone: "good", shape: "check", label: t("Hears the fleet") })
    : [badge({ tone: "bad", shape: "warning", label: t("Cannot hear") }), aside(cause)];
  return facts([
    [t("State"), state],
    // The clock is known only to the second, so a smaller lag cannot be told.
    [
      t("Reports handled"),
      watermark > 0 && (lag < 3 * SECOND ? t("up to date") : t("{span} behind", { span: span(lag) })),
    ],
    [t("No gap since"), hearing && recoveredAt > 0 && timeOf(recoveredAt)],
    [t("Instances"), instances.join(", ")],
  ]);
}

/** @param {Page<Product>} page */
function products({ items }) {
  const used = items.filter(({ devices }) => devices.total > 0).sort((a, b) => b.devices.total - a.devices.total);
  if (!used.length) return empty("device", t("No devices yet"), t("A device appears here with its first report."));
  const rows = used
    .slice(0, PRODUCTS_SHOWN)
    .map(({ productKey, devices }) =>
      h(
        "li",
        { "data-key": productKey },
        h("a.key", { href: devicesAddress({ product: productKey }) }, productKey),
        aside(t("{online} of {total} online", { online: devices.online, total: devices.total })),
        bar(statusParts(devices)),
      ),
    );
  const more = used.length > rows.length && h("li", {}, aside(t("and {n} more", { n: used.length - rows.length })));
  return h("ul.rows", {}, rows, more);
}
