// How a device reports: its period, its losses, and a bar for each recent gap beside its timeout.

import { h } from "../../core/dom.js";
import { SECOND, measuredSpan, moment, wholePercent } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { empty, totals } from "../../ui/parts.js";

const GAPS_SHOWN = 100;

/** @param {DeviceRhythm} found */
export function rhythm({ period, loss, trained, typicalGap, timeout, autoTimeout, gaps }) {
  if (!gaps.length && !typicalGap) return empty("clock", t("Too few reports are known"));
  /** @type {[label: string, seconds: number | null][]} */
  const lengths = [
    period ? [t("Reports every"), period] : [t("A typical silence"), trained ? typicalGap : null],
    [t("Timeout"), timeout],
    [t("With auto it would be"), autoTimeout],
  ];
  /** @type {[string, string][]} */
  const figures = lengths.flatMap(([label, seconds]) => (seconds ? [[label, measuredSpan(seconds * SECOND)]] : []));
  if (loss !== null) figures.splice(1, 0, [t("Reports lost"), wholePercent(loss)]);
  return h("div.padded", {}, totals(figures), gaps.length > 0 && plot(gaps.slice(-GAPS_SHOWN), timeout * SECOND));
}

/**
 * @param {ReportGap[]} gaps
 * @param {number} timeout In milliseconds.
 */
function plot(gaps, timeout) {
  const kinds = {
    online: t("A gap between two reports"),
    offline: t("Longer than the timeout is now"),
    expected: t("It is outside its hours"),
    blind: t("The daemon could not hear"),
  };
  /** @param {ReportGap} gap */
  const kindOf = ({ from, to, blind, closed }) => {
    if (blind || closed) return blind ? "blind" : "expected";
    return to - from > timeout ? "offline" : "online";
  };
  const longest = Math.max(...gaps.map(({ from, to }) => to - from));
  // A long outage is cut off, so that the other gaps can still be told apart.
  const top = Math.min(Math.max(longest, timeout), 1.5 * timeout);
  const bars = gaps.map((gap) => {
    const length = gap.to - gap.from;
    const title = `${measuredSpan(length)}: ${moment(gap.from)} – ${moment(gap.to)}`;
    return h(`span.${kindOf(gap)}`, { style: `height: ${(100 * Math.min(length, top)) / top}%`, title });
  });
  const line = h("i", { style: `bottom: ${(100 * timeout) / top}%` }, t("Timeout"));
  const summary = t("{n} gap, up to {span}|{n} gaps, up to {span}", { n: gaps.length, span: measuredSpan(longest) });
  const keys = [...new Set(gaps.map(kindOf))].map((kind) => h("li", {}, h(`i.swatch.${kind}`), kinds[kind]));
  return [
    h("div.gaps", { role: "img", "aria-label": summary }, line, bars),
    h("ul.legend", {}, keys, h("li", {}, summary)),
  ];
}
