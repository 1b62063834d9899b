// The screen to keep open: open incidents, the counts, their course, what has just changed, and the daemon's own health.

import { address, devicesAddress, setQuery } from "../../core/address.js";
import { get, path } from "../../core/api.js";
import { now } from "../../core/clock.js";
import { h } from "../../core/dom.js";
import { SECOND, number, fleetPercent, span } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { session } from "../../core/session.js";
import { range, rangeChoices } from "../../ui/axis.js";
import { howToReport, loadIngest } from "../../ui/first-report.js";
import { icon } from "../../ui/icons.js";
import { live } from "../../ui/live.js";
import { outcomeBadge } from "../../ui/outcome.js";
import { aside, badge, card, deviceLink, empty, facts, heading, timeAgo, timeOf } from "../../ui/parts.js";
import { STATUS, STATUSES, because, statusBadge } from "../../ui/status.js";
import { table } from "../../ui/table.js";
import { levelBadge, subject } from "../alarms/alarm.js";
import { failingDeliveryCard } from "../alarms/deliveries.js";
import { haltCause } from "../firmware/progress.js";
import { openIncidentsCard } from "../incidents/index.js";
import { chart } from "./chart.js";
import { groupsCard } from "./groups.js";

/** How many changes are shown at first, and after each press on "Show more". */
const CHANGES_SHOWN = [12, 100, 500];
const ALARMS_SHOWN = 3;

export function overviewScreen() {
  const stats = () => get("/stats");
  const series = !session.hasScope && live(() => get("/stats/series", { range: range() }), chart(), 5000);
  const alarms = live(() => get("/alarms", { state: "firing", pageSize: ALARMS_SHOWN }), firing);
  return [
    heading(t("Overview")),
    openIncidentsCard(),
    live(stats, figures, 1000),
    live(loadWelcome, welcome, 3000, { optional: true }),
    h(
      "div.columns",
      {},
      h(
        "div.stack",
        {},
        series && card(t("Devices online"), series, rangeChoices()),
        card(
          t("Recent changes"),
          live(() => get("/events/latest", { limit: changesWanted() }), changes),
        ),
      ),
      h(
        "div.stack",
        {},
        failingDeliveryCard(),
        live(() => get("/ota-progress"), haltedCampaigns, 5000, { optional: true }),
        card(t("Firing alarms"), alarms, h("a", { href: "#/alarms" }, t("See all"))),
        live(stats, noisyDevices, 5000, { optional: true }),
        groupsCard(),
        card(t("Daemon"), live(stats, health)),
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
  const share = (status) => t("{share} of the fleet", { share: fleetPercent(stats[status] / (stats.total || 1)) });
  return h(
    "div.figures",
    {},
    STATUSES.map((status) => figure(STATUS[status], status, share(status))),
    figure({ tone: "idle", shape: "device", label: t("Devices") }, undefined, t("known in all")),
  );
}

const changesWanted = () => CHANGES_SHOWN.find((limit) => String(limit) === address().query.changes) ?? 12;

/** @param {FleetEvent[]} events */
function changes(events) {
  if (!events.length) return empty("clock", t("Nothing has changed lately"));
  const rows = table(events, (event) => event.id, [
    [t("Device"), ({ deviceKey }) => deviceLink(deviceKey)],
    [t("Change"), ({ type }) => statusBadge(type)],
    [t("Why"), ({ reason }) => because(reason), "quiet"],
    [t("Time"), ({ at }) => timeAgo(at), "end quiet"],
  ]);
  const next = events.length === changesWanted() && CHANGES_SHOWN.find((limit) => limit > events.length);
  const onclick = () => setQuery({ changes: next }, { replace: true });
  return [rows, next && h("nav.pager", {}, h("button.link", { onclick }, t("Show more")))];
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

/** @param {Stats} stats */
function noisyDevices({ noisy }) {
  const rows = noisy.map(({ deviceKey, messagesPerSecond, bytesPerSecond, at }) => {
    const rates = { n: messagesPerSecond, size: number(Math.round(bytesPerSecond / 1024)) };
    return h(
      "li",
      { "data-key": deviceKey },
      h("div", {}, deviceLink(deviceKey), aside(t("{n} messages and {size} KiB a second", rates))),
      aside(timeAgo(at)),
    );
  });
  return rows.length > 0 && card(t("Noisy devices"), h("ul.rows", {}, rows));
}

async function loadWelcome() {
  /** @type {Stats} */
  const { total } = await get("/stats");
  if (!total) await loadIngest();
  return total;
}

/** @param {number} devices */
const welcome = (devices) => !devices && h("section.card", {}, empty("device", t("No devices yet"), howToReport()));

/** @param {Page<CampaignProgress>} page */
function haltedCampaigns({ items }) {
  const rows = items
    .filter(({ state }) => state === "halted")
    .map((campaign) =>
      h(
        "li",
        { "data-key": campaign.name },
        h(
          "div",
          {},
          h("a.key", { href: path`#/firmware/${campaign.name}` }, campaign.name),
          aside(haltCause(campaign)),
        ),
        outcomeBadge("halted"),
      ),
    );
  return rows.length > 0 && card(t("Halted campaigns"), h("ul.rows", {}, rows));
}
