// Numbers, times and lengths of time, in the reader's language and zone.

import { now } from "./clock.js";
import { locale, t } from "./i18n.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** @type {[size: number, phrase: import("./i18n.js").Phrase, letter: string][]} */
const UNITS = [
  [DAY, "{n}d", "d"],
  [HOUR, "{n}h", "h"],
  [MINUTE, "{n}m", "m"],
  [SECOND, "{n}s", "s"],
];

/** @param {Intl.DateTimeFormatOptions} options */
const times = (options) => new Intl.DateTimeFormat(locale, { hourCycle: "h23", ...options }).format;

export const number = new Intl.NumberFormat(locale, { maximumFractionDigits: 6 }).format;
export const day = times({ month: "short", day: "numeric" });
export const minute = times({ timeStyle: "short" });
export const second = times({ timeStyle: "medium" });
export const fullTime = times({ dateStyle: "medium", timeStyle: "medium" });

/**
 * For availability and progress. It rounds down, as the command line and the printed report do, so that 99.996% never
 * shows as 100%. The small addend makes up for products such as 0.57 * 100, which is 56.99999999999999.
 * @param {number} share From 0 to 1.
 */
export const percent = (share, digits = 1) =>
  `${number(Math.floor(share * 10 ** (digits + 2) + 1e-9) / 10 ** digits)}%`;

/**
 * For a part of the fleet. It rounds to the nearest tenth, but one device among many still shows.
 * @param {number} share From 0 to 1.
 */
export function fleetPercent(share) {
  if (share > 0 && share < 0.001) return `<${percent(0.001)}`;
  if (share < 1 && share > 0.999) return `>${percent(0.999)}`;
  return percent(Math.round(share * 1000) / 1000);
}

/**
 * For an estimate, such as a link's loss. It rounds to the nearest whole, as the command line does.
 * @param {number} share From 0 to 1.
 */
export const wholePercent = (share) => `${number(Math.round(share * 100))}%`;

/**
 * With its day, unless that is today.
 * @param {number} at
 */
export function moment(at) {
  return new Date(at).toDateString() === new Date(now()).toDateString() ? second(at) : `${day(at)} ${second(at)}`;
}

/**
 * The two largest units, such as "3h 20m".
 * @param {number} millis
 */
export function span(millis) {
  const parts = UNITS.map(([size, phrase], place) => {
    return { phrase, n: Math.floor((millis % (UNITS[place - 1]?.[0] ?? Infinity)) / size) };
  });
  const largest = parts.findIndex(({ n }) => n > 0);
  if (largest < 0) return t("{n}s", { n: 0 });
  const shown = parts.slice(largest, largest + 2).filter(({ n }) => n > 0);
  return shown.map(({ phrase, n }) => t(phrase, { n })).join(" ");
}

/**
 * Like `span`, but rounded, and to a tenth of a second below ten seconds.
 * @param {number} millis
 */
export function measuredSpan(millis) {
  if (millis < 10 * SECOND) return t("{n}s", { n: Math.round(millis / 100) / 10 });
  return span(Math.round(millis / SECOND) * SECOND);
}

/**
 * Exactly, and as the API reads it back.
 * @param {number} seconds
 */
export function setting(seconds) {
  const [size, , letter] = UNITS.find(([size]) => seconds > 0 && (seconds * SECOND) % size === 0) ?? [SECOND, "", "s"];
  return `${(seconds * SECOND) / size}${letter}`;
}

/** @param {number} at */
export function ago(at) {
  return now() - at < SECOND ? t("just now") : t("{span} ago", { span: span(now() - at) });
}
