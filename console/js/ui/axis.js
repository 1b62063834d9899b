// The time axis that the chart and the timeline share, and the choice of how far back it goes.

import { address } from "../core/address.js";
import { h } from "../core/dom.js";
import { DAY, HOUR, MINUTE, SECOND, day, minute, second, span } from "../core/format.js";
import { t } from "../core/i18n.js";
import { queryChoices } from "./parts.js";

const RANGES = { "1h": HOUR, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY };
const STEPS = [
  ...[5, 10, 15, 30].map((n) => n * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 4, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7].map((n) => n * DAY),
];
const MOST_TICKS = 6;

export const range = () => address().query.range ?? "1h";

export const rangeChoices = () =>
  queryChoices(
    "range",
    t("Period"),
    Object.entries(RANGES).map(([name, length]) => [name, span(length)]),
  );

/**
 * How far along the period `at` is, from 0 to 100.
 * @param {Period} period
 * @param {number} at
 */
export const along = ({ from, to }, at) => Math.min(100, Math.max(0, (100 * (at - from)) / (to - from || 1)));

/**
 * The style that lays an element over a part of the period.
 * @param {Period} period
 * @param {Period} part
 */
export const over = (period, { from, to }) => `left: ${along(period, from)}%; right: ${100 - along(period, to)}%`;

/** @param {Period} period */
export function axis(period) {
  const { from, to } = period;
  const step = STEPS.find((step) => (to - from) / step <= MOST_TICKS) ?? 7 * DAY;
  const label = step < MINUTE ? second : step < DAY ? minute : day;
  // Ticks fall on round times of the reader's zone.
  const zone = new Date(to).getTimezoneOffset() * MINUTE;
  const ticks = [];
  for (let at = Math.ceil((from - zone) / step) * step + zone; at <= to; at += step) {
    const place = along(period, at);
    if (place > 4 && place < 96) ticks.push(h("span", { style: `left: ${place}%` }, label(at)));
  }
  return h("div.axis", { "aria-hidden": "true" }, ticks);
}
