// A schedule's windows: as text, and as rows in its form.

import { h } from "../../core/dom.js";
import { locale, t } from "../../core/i18n.js";
import { input } from "../../ui/form.js";
import { addButton, itemList } from "../../ui/items.js";

const DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

const weekday = new Intl.DateTimeFormat(locale, { weekday: "short", timeZone: "UTC" });
/** @param {string} day The first of January 2024 was a Monday. */
const dayName = (day) => weekday.format(Date.UTC(2024, 0, 1 + DAYS.indexOf(day)));

/** @param {ScheduleWindow} window */
export function describeWindow({ days = DAYS, from, to }) {
  const [first = "", last = ""] = [days[0], days.at(-1)];
  const isRun = days.length > 2 && DAYS.indexOf(last) - DAYS.indexOf(first) === days.length - 1;
  const named = isRun ? `${dayName(first)}–${dayName(last)}` : days.map(dayName).join(", ");
  const hours = to < from ? t("{from} to {to} the next day", { from, to }) : `${from}–${to}`;
  return `${days.length === DAYS.length ? t("Every day") : named} ${hours}`;
}

/** @param {ScheduleWindow[]} windows */
export function windowEditor(windows) {
  const list = itemList(t("Remove"));

  /** @param {ScheduleWindow} window */
  function add({ days = DAYS, from, to }) {
    const boxes = DAYS.map(
      (day) => /** @type {HTMLInputElement} */ (h("input", { type: "checkbox", checked: days.includes(day) })),
    );
    /**
     * @param {string} label
     * @param {string} value
     */
    const time = (label, value) =>
      /** @type {HTMLInputElement} */ (input("", { "aria-label": label, placeholder: "HH:MM", required: true, value }));
    const [start, end] = [time(t("From"), from), time(t("To"), to)];
    const ticks = DAYS.map((day, place) => h("label.checkbox", {}, boxes[place], dayName(day)));
    const controls = h("div", {}, h("div.hours", {}, start, "–", end), h("div.days", {}, ticks));
    list.add(h("li", {}, controls, list.removeButton()), () => {
      const chosen = DAYS.filter((_, place) => boxes[place]?.checked);
      return { days: chosen.length < DAYS.length ? chosen : undefined, from: start.value, to: end.value };
    });
    return start;
  }

  windows.forEach(add);
  const more = addButton(t("Add"), () => add({ from: "", to: "" }));
  const hint = h("small", {}, t("A window that ends before it starts runs past midnight. A whole day ends at 24:00."));
  const legend = h("legend", {}, t("Windows"));
  return {
    element: h("fieldset.steps.windows.wide", { "data-field": "windows" }, legend, list.element, more, hint),
    read: () => list.read("windows"),
  };
}
