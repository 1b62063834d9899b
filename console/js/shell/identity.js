// The name, and the reader's preferences, which the console and its sign-in page both show.

import { h } from "../core/dom.js";
import { language, switchLanguage, t } from "../core/i18n.js";
import { switchTheme } from "../core/theme.js";
import { icon } from "../ui/icons.js";

export const brand = () =>
  h("div.brand", {}, h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }), "presenced");

/**
 * @param {import("../ui/icons.js").Icon} shape
 * @param {string} label
 * @param {() => void} onclick
 */
export const preference = (shape, label, onclick) =>
  h("button", { type: "button", "aria-label": label, onclick }, icon(shape), h("span", {}, label));

/** @param {import("../core/dom.js").Content[]} more */
export function preferences(...more) {
  const other = language === "zh" ? "English" : "中文";
  return h(
    "div.preferences",
    {},
    preference("theme", t("Light or dark"), switchTheme),
    preference("globe", other, switchLanguage),
    ...more,
  );
}
