// A whole and its parts, as one bar.

import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { icon } from "./icons.js";

/** @typedef {import("./parts.js").Look & { count: number }} Part */

/** @param {Part[]} parts */
export function bar(parts) {
  const present = parts.filter(({ count }) => count > 0);
  const text = present.map(({ label, count }) => `${label} ${number(count)}`).join(", ") || "0";
  const pieces = present.map(({ tone, count, label }) =>
    h(`span.${tone}`, { "data-key": label, style: `flex-grow: ${count}` }),
  );
  return h("div.bar", { role: "img", "aria-label": text, title: text }, pieces);
}

/** @param {Part[]} parts */
export function legend(parts) {
  const items = parts.map(({ tone, shape, label, count }) =>
    h(`li.${count ? tone : "idle"}`, {}, icon(shape), label, " ", h("b", {}, number(count))),
  );
  return h("ul.legend", {}, items);
}
