// An incident's plot, on one scale from 0 to 100%: the group's reports against those expected, and its devices that are down.

import { h } from "../../core/dom.js";
import { HOUR, percent } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { along, axis } from "../../ui/axis.js";
import { empty } from "../../ui/parts.js";

const LEVELS = [0, 0.25, 0.5, 0.75, 1];

/** @param {IncidentDetails} incident */
export function incidentPlot({ plot: { points, stepMs, expectedPerHour }, of }) {
  const [first, last] = [points[0], points.at(-1)];
  if (!first || !last) return empty("overview", t("The chart starts in a few seconds"));
  const period = { from: first.at - stepMs, to: last.at };
  // A group with no regular device is measured against its own busiest step.
  const expected = (expectedPerHour * stepMs) / HOUR || Math.max(1, ...points.map(({ reports }) => reports ?? 0));
  const depth = (/** @type {number} */ share) => (100 - 100 * Math.min(1, share)).toFixed(2);
  const place = (/** @type {number} */ at) => along(period, at).toFixed(2);

  const bars = points.map(
    ({ at, reports }) =>
      `M${place(at - stepMs * 0.9)} 100V${depth((reports ?? 0) / expected)}H${place(at - stepMs * 0.1)}V100z`,
  );
  /** @param {"down" | "offline"} field */
  const line = (field) =>
    `M${points.map((point) => `${place(point.at)} ${depth(point[field] / (of || 1))}`).join("L")}`;
  const summary = t("{count} of {of} devices are down", { count: last.down, of });
  const drawing = h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": summary },
    h("path.bars.good", { d: bars.join("") }),
    h("path.line.warn", { d: line("down") }),
    h("path.line.bad", { d: line("offline"), "stroke-dasharray": "1 5" }),
  );
  const levels = LEVELS.map((level) =>
    h("div.level", { style: `top: ${depth(level)}%` }, h("span", {}, percent(level))),
  );
  /** @type {[string, string][]} */
  const meanings = [
    ["good", t("Reports, of those expected")],
    ["warn", t("Devices silent or offline")],
    ["bad", t("Devices offline")],
  ];
  const key = meanings.map(([tone, label]) => h("li", {}, h(`i.swatch.filled.${tone}`), label));
  return h(
    "div.chart",
    { style: "--digits: 4" },
    h("div.plot", {}, levels, drawing),
    axis(period),
    h("ul.legend", {}, key),
  );
}
