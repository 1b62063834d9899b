// Devices online over time. Where the daemon could not hear is hatched, and where none ran the line breaks.

import { h, update } from "../../core/dom.js";
import { moment, number } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { along, axis, over } from "../../ui/axis.js";
import { legend } from "../../ui/bar.js";
import { empty } from "../../ui/parts.js";
import { statusParts } from "../../ui/status.js";

/** Points further apart than this many steps have a time with no daemon between them. */
const BREAK = 2.5;

/** Makes a function that draws a series. It remembers which time is pointed at, from one series to the next. */
export function chart() {
  /** @type {number | undefined} */
  let pointedAt;

  /** @param {Series} series */
  return function draw(series) {
    const { points, to, blind } = series;
    const [first] = points;
    if (!first || points.length < 2) return empty("overview", t("The chart starts in a few seconds"));
    const period = { from: Math.max(series.from, first.at), to };
    const levels = scale(points);
    const [bottom = 0, top = 1] = [levels[0], levels.at(-1)];
    /** @param {number} count */
    const depth = (count) => (100 * (top - count)) / (top - bottom);

    function cursor() {
      const point = pointedAt === undefined ? undefined : nearest(points, pointedAt);
      if (!point) return false;
      const left = along(period, point.at);
      const lowest = point.lowestOnline < point.online && h("small", {}, t("Lowest: {n}", { n: point.lowestOnline }));
      return h(
        "div.cursor",
        { style: `left: ${left}%` },
        h("i", { style: `top: ${depth(point.online)}%` }),
        h(
          left > 50 ? "div.tip.before" : "div.tip",
          {},
          h("b", {}, moment(point.at)),
          legend(statusParts(point)),
          lowest,
        ),
      );
    }

    /**
     * @param {{ currentTarget: Element }} event
     * @param {number} [at]
     */
    function pointAt({ currentTarget: layer }, at) {
      pointedAt = at;
      update(layer, cursor());
    }

    const lowest = Math.min(...points.map((point) => point.lowestOnline));
    const summary = t("Online now: {now}. Lowest in this period: {lowest}.", {
      now: points.at(-1)?.online ?? 0,
      lowest,
    });
    const layer = {
      tabindex: 0,
      role: "img",
      "aria-label": summary,
      /** @param {PointerEvent & { currentTarget: Element }} event */
      onpointermove(event) {
        const { left, width } = event.currentTarget.getBoundingClientRect();
        pointAt(event, period.from + ((event.clientX - left) / width) * (to - period.from));
      },
      /** @param {KeyboardEvent & { currentTarget: Element }} event */
      onkeydown(event) {
        const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
        const point = nearest(points, pointedAt ?? to);
        if (move) pointAt(event, (points[points.indexOf(point) + move] ?? point).at);
      },
      onpointerleave: pointAt,
      onblur: pointAt,
    };

    const lines = runs(series).map((run) => {
      const corners = run.flatMap(({ at, online, lowestOnline }) =>
        [lowestOnline, online].map((count) => `${along(period, at).toFixed(2)} ${depth(count).toFixed(2)}`),
      );
      const line = `M${corners.join("L")}`;
      const area = `${line}V100H${along(period, run[0]?.at ?? to)}z`;
      return [h("path.area", { d: area }), h("path.line", { d: line })];
    });
    const gaps = blind.filter((gap) => gap.to > period.from);
    const plot = h(
      "div.plot",
      {},
      levels.map((level) => h("div.level", { style: `top: ${depth(level)}%` }, h("span", {}, number(level)))),
      gaps.map((gap) => h("span.blind", { style: over(period, gap) })),
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, lines),
      h("div.layer", layer, cursor()),
    );
    const key = gaps.length > 0 && h("ul.legend", {}, h("li", {}, h("i.swatch.blind"), t("The daemon could not hear")));
    return h("div.chart.good", { style: `--digits: ${number(top).length}` }, plot, axis(period), key);
  };
}

/**
 * Round counts from bottom to top. A large, steady fleet does not start at 0, where its dips would not show.
 * @param {Point[]} points
 */
function scale(points) {
  const high = Math.max(1, ...points.map(({ online }) => online));
  const least = Math.min(...points.map(({ lowestOnline }) => lowestOnline));
  const low = least > high / 2 ? Math.min(least - 1, high * 0.95) : 0;
  const rough = Math.max(1, (high - low) / 5);
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((step) => step >= rough) ?? 1;
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  return Array.from({ length: last - first + 1 }, (_, place) => (first + place) * step);
}

/** @param {Series} series */
function runs({ points, stepMs }) {
  const starts = points.flatMap(({ at }, place) => (at - (points[place - 1]?.at ?? 0) > BREAK * stepMs ? place : []));
  return starts.map((start, place) => points.slice(start, starts[place + 1]));
}

/**
 * @param {Point[]} points At least one.
 * @param {number} at
 */
const nearest = (points, at) =>
  points.reduce((best, point) => (Math.abs(point.at - at) < Math.abs(best.at - at) ? point : best));
