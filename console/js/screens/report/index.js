// The availability of any devices in a month: a row for each group, with a bar for each day.

import { address, setQuery } from "../../core/address.js";
import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { HOUR, MINUTE, number, percent, span } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { downloadLink } from "../../ui/download.js";
import { live } from "../../ui/live.js";
import { aside, badge, card, empty, heading, totals } from "../../ui/parts.js";
import { loadPage, pager, table } from "../../ui/table.js";
import { dayName, outagesCard } from "./outages.js";
import { reportFilters, reportQuery } from "./query.js";

/** The daemon reads every device's timeline for a report. */
const REFRESH = 5 * MINUTE;

export function reportScreen() {
  const load = () => loadPage((paging) => get("/availability", { ...reportQuery(), daily: true, ...paging }));
  const actions = [
    downloadLink("CSV", "/availability", () => ({ ...reportQuery(), format: "csv" }), "availability.csv"),
    downloadLink(
      t("Page to print"),
      "/availability",
      () => ({ ...reportQuery(), format: "html" }),
      "availability.html",
    ),
  ];
  return [heading(t("Availability"), { actions }), reportFilters(), outagesCard(), live(load, render, REFRESH)];
}

/** @param {Page<unknown>} page */
function render(page) {
  const report = /** @type {AvailabilityReport} */ (page);
  const { overall, items, by } = report;
  if (!overall.totalMs) return h("section.card", {}, empty("search", t("No device was there in this period")));
  /** @param {ReportRow} row */
  const name = ({ value }) => h("span.key", {}, by ? (value ?? t("(none)")) : t("All"));
  const rows = table(by ? items : [overall], ({ value }) => `=${value ?? ""}`, [
    [by ?? t("Group"), name],
    [t("Availability"), verdict],
    [t("Each day"), (row) => dayBars(row, report), "long"],
    [
      t("Devices"),
      ({ devices, neverHeard }) => [
        number(devices),
        neverHeard > 0 && aside(t("and {n} never heard", { n: neverHeard })),
      ],
    ],
    [t("Outages"), ({ outages }) => number(outages)],
    [t("Longest"), ({ longestOutageMs }) => duration(longestOutageMs)],
    [t("Mean time to recover"), ({ meanTimeToRecoverMs }) => duration(meanTimeToRecoverMs)],
  ]);
  /** @param {number} millis */
  const hours = (millis) => number(Math.round((millis / HOUR) * 100) / 100);
  const times = totals([
    [t("Online"), hours(overall.onlineMs)],
    [t("Offline"), hours(overall.offlineMs)],
    [t("Blind"), hours(overall.blindMs)],
    [t("Maintenance"), hours(overall.maintenanceMs)],
    [t("Outside schedule"), hours(overall.offScheduleMs)],
    [t("Disabled"), hours(overall.disabledMs)],
    [t("Not yet heard"), hours(overall.neverHeardMs)],
    [t("Total"), hours(overall.totalMs)],
  ]);
  const note = aside(t("Only online and offline time count."));
  return [
    card(t("Groups"), [rows, pager(page)], h("span", {}, t("Overall"), " ", verdict(overall))),
    card(t("Device hours"), h("div.padded", {}, times), note),
  ];
}

/** @param {number | null} millis */
const duration = (millis) => (millis ? span(millis) : "–");

/** @param {ReportRow} row */
function verdict({ availability, meetsTarget }) {
  if (availability === null) return "–";
  const label = percent(availability, 3);
  return meetsTarget === null
    ? label
    : badge(meetsTarget ? { tone: "good", shape: "check", label } : { tone: "bad", shape: "cross", label });
}

/**
 * A day that missed the target has a lower bar, so that it shows without colour too.
 * @param {ReportRow} row
 * @param {AvailabilityReport} report
 */
function dayBars({ daily = [], value }, { days, to, target, by }) {
  const { query } = address();
  const bars = daily.map((share, place) => {
    const [day = 0, dayEnd = to] = [days[place], days[place + 1]];
    const label = `${dayName(day)}: ${share === null ? "–" : percent(share, 3)}`;
    const tone =
      share === null ? "idle" : share >= (target ?? 1) ? "good" : target === null && share >= 0.99 ? "warn" : "bad";
    // A group with no value is chosen by a space, since an empty value would be left out of the address.
    const group = by ? (value ?? " ") : null;
    const onclick = () => {
      setQuery({ day, dayEnd, group, page: query.page, outagesPage: null });
      document.querySelector("main h1")?.scrollIntoView();
    };
    const isChosen = query.day === String(day) && (query.group ?? null) === group;
    return h(`button.${tone}`, {
      type: "button",
      title: label,
      "aria-label": label,
      "aria-pressed": String(isChosen),
      onclick,
    });
  });
  return h("div.day-bars", {}, bars);
}
