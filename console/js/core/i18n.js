// English and Chinese. A phrase is its English text, and the type checker refuses one that has no translation.

import { zh } from "../zh/index.js";

/** @typedef {keyof typeof zh} Phrase */

const STORED_AS = "presenced.language";

export const language = localStorage.getItem(STORED_AS) ?? (navigator.language.startsWith("zh") ? "zh" : "en");
export const locale = language === "zh" ? "zh-CN" : (navigator.languages.find((tag) => tag.startsWith("en")) ?? "en");

const numbers = new Intl.NumberFormat(locale);

export function switchLanguage() {
  localStorage.setItem(STORED_AS, language === "zh" ? "en" : "zh");
  location.reload();
}

/**
 * Fills each `{name}` from `values`. In "one|many", the value `n` picks the form.
 * @param {Phrase} phrase
 * @param {Record<string, string | number>} values
 */
export function t(phrase, values = {}) {
  const [one = "", many = one] = (language === "zh" ? zh[phrase] : phrase).split("|");
  return (values.n === 1 ? one : many).replace(/\{(\w+)\}/g, (_, name) => {
    const value = values[name] ?? "";
    return typeof value === "number" ? numbers.format(value) : value;
  });
}
