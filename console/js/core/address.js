// The part of the address after `#`. It holds the screen and its filters, so every view can be linked to.

import { path, queryString } from "./api.js";

/** @typedef {import("./api.js").Query} Query */

export function address() {
  const [route = "", ...rest] = location.hash.slice(1).split("?");
  return { route: route || "/", query: Object.fromEntries(new URLSearchParams(rest.join("?"))) };
}

/**
 * Changes filters with no new screen. Any change but that of the page itself returns to the first page.
 * @param {Query} changes
 * @param {{ replace?: boolean }} options `replace` leaves no entry in the browser's history.
 */
export function setQuery(changes, { replace = false } = {}) {
  const { route, query } = address();
  const hash = `#${route}${queryString({ ...query, page: null, ...changes })}`;
  history[replace ? "replaceState" : "pushState"](null, "", hash);
  dispatchEvent(new Event("querychange"));
}

/** @param {string} key */
export const deviceAddress = (key) => path`#/devices/${key}`;

/** @param {Query} filters */
export const devicesAddress = (filters) => `#/devices${queryString(filters)}`;
