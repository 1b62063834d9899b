// Line drawings on a grid of 24. Each state has a shape of its own, so that none depends on colour.

import { h } from "../core/dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18";

const PATHS = {
  check: `${RING}M8 12.5l2.7 2.7L16 9.5`,
  cross: `${RING}M9 9l6 6M15 9l-6 6`,
  dash: `${RING}M8 12h8`,
  clock: `${RING}M12 7.5V12l3 2`,
  moon: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
  zigzag: "M2 13h3.5L9 5l5.5 14 3.5-6h4",
  warning: "M12 3.5 2.5 20h19zM12 10v4.5M12 17.3v.01",
  overview: "M4 4v16h16M8 15l4-5 3 3 5-7",
  layers: "M12 3l9 5-9 5-9-5zM3 12l9 5 9-5M3 16l9 5 9-5",
  device: "M6 6h12v12H6zM10 10h4v4h-4zM9 3v3M15 3v3M9 18v3M15 18v3M3 9h3M3 15h3M18 9h3M18 15h3",
  bell: "M4.5 17.5h15L18 14.5V10a6 6 0 0 0-12 0v4.5zM10 20.7h4",
  muted: "M4.5 17.5h15L18 14.5V10a6 6 0 0 0-12 0v4.5zM10 20.7h4M3.5 3.5l17 17",
  bolt: "M13.5 3 5 13.5h6L10.5 21 19 10.5h-6z",
  send: "M21 3 3 10.5l7.5 3 3 7.5zM21 3 10.5 13.5",
  download: "M12 3.5V15M7.5 10.5 12 15l4.5-4.5M4 15.5v4.5h16v-4.5",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M15.5 15.5 20.5 20.5",
  theme: `${RING}M12 3v18M12 8l7-1.5M12 12.5l8.8-2M12 17l8.5-2`,
  globe: `${RING}M3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18`,
  leave: "M10 4H4.5v16H10M15.5 7.5 20 12l-4.5 4.5M9.5 12H20",
  bars: "M5 20V10M9.7 20V5M14.3 20v-7M19 20V7",
  person: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8M4.5 20.5c1-7 14-7 15 0",
  plus: "M12 5v14M5 12h14",
  close: "M6.5 6.5l11 11M17.5 6.5l-11 11",
  up: "M6 14.5l6-6 6 6",
  left: "M14.5 6l-6 6 6 6",
  right: "M9.5 6l6 6-6 6",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
