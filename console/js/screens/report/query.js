// What a report is asked about, and the controls for that. The address is their only state.

import { address } from "../../core/address.js";
import { now } from "../../core/clock.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { selectorQuery } from "../../core/selector.js";
import { input, select } from "../../ui/form.js";
import { suggestingInput } from "../../ui/suggestions.js";
import { filterBar, filters } from "../devices/filters.js";

const MONTHS_OFFERED = 14;

export const timeZone = () => address().query.timeZone ?? new Intl.DateTimeFormat().resolvedOptions().timeZone;

export function reportQuery() {
  const { month, by, target } = address().query;
  return { ...selectorQuery(filters()), month, by, target, timeZone: timeZone() };
}

export function reportFilters() {
  const { month, by, target } = address().query;
  const today = new Date(now());
  const months = Array.from({ length: MONTHS_OFFERED }, (_, back) => {
    const text = new Date(Date.UTC(today.getFullYear(), today.getMonth() - back)).toISOString().slice(0, 7);
    return /** @type {[string, string]} */ (back ? [text, text] : ["", t("This month")]);
  });
  const zones = [...new Set([timeZone(), "UTC", ...Intl.supportedValuesOf("timeZone")])];
  /** @param {string} label */
  const named = (label) => ({ "aria-label": label, placeholder: label });
  const fields = [
    select("month", months, month, named(t("Month"))),
    select(
      "timeZone",
      zones.map((zone) => [zone, zone]),
      timeZone(),
      named(t("Time zone")),
    ),
    suggestingInput("by", "attribute", { ...named(t("Group by")), type: "search", value: by }),
    input("target", { ...named(t("Target, in %")), type: "number", min: 1.01, max: 100, step: "any", value: target }),
  ];
  return h("div", {}, filterBar(fields));
}
