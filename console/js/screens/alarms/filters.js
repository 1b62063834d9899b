// What narrows the list of alarms, counts them by a value, and handles all that are listed. The address is its only state.

import { address } from "../../core/address.js";
import { get, queryString, send } from "../../core/api.js";
import { now } from "../../core/clock.js";
import { h } from "../../core/dom.js";
import { DAY, HOUR, MINUTE, number, span } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { selectorQuery } from "../../core/selector.js";
import { action, notify } from "../../ui/actions.js";
import { field, input, openForm, select } from "../../ui/form.js";
import { groupingChoice, loadGrouping } from "../../ui/grouping.js";
import { live } from "../../ui/live.js";
import { aside } from "../../ui/parts.js";
import { filterBar, filters } from "../devices/filters.js";
import { openAcknowledgeForm } from "./acknowledge.js";
import { LEVELS } from "./alarm.js";

/** @type {Record<string, number>} */
const AGES = { "15m": 15 * MINUTE, "1h": HOUR, "24h": DAY, "7d": 7 * DAY };
const GROUPS_SHOWN = 12;
const FIELDS = { rule: t("Rule"), level: t("Level"), product: t("Product"), gateway: t("Gateway") };

/** The filters of the address, as the API takes them. */
export function alarmQuery() {
  const { state = "firing", rule, level, age = "" } = address().query;
  const length = AGES[age];
  return { ...selectorQuery(filters()), state, rule, level, from: length && Math.floor(now() - length) };
}

export const isFiltered = () => queryString({ ...alarmQuery(), state: null }) !== "";

export function alarmFilterBar() {
  const { rule, level = "", age } = address().query;
  const levels = new Map([["", t("Any level")]]);
  for (const name of [...LEVELS.keys(), level].filter(Boolean)) levels.set(name, LEVELS.get(name)?.label ?? name);
  /** @type {[string, string][]} */
  const ages = Object.entries(AGES).map(([name, length]) => [name, t("In the last {span}", { span: span(length) })]);
  return filterBar([
    input("rule", { type: "search", placeholder: t("Rule"), "aria-label": t("Rule"), value: rule }),
    select("level", [...levels], level, { "aria-label": t("Level") }),
    select("age", [["", t("Any time")], ...ages], age, { "aria-label": t("Raised") }),
  ]);
}

/** A row of the largest groups among the alarms that are listed. Each one is a link that narrows the list to it. */
export function alarmCounts() {
  async function load() {
    const grouping = await loadGrouping(() => "rule");
    /** @type {AlarmCounts} */
    const counts = await get("/alarms/counts", { ...alarmQuery(), by: grouping.by });
    return { grouping, counts };
  }
  /** @param {Awaited<ReturnType<typeof load>>} loaded */
  function render({ grouping, counts: { groups, groupCount, total } }) {
    const { by } = grouping;
    const isField = Object.hasOwn(FIELDS, by);
    const links = groups.slice(0, GROUPS_SHOWN).map(({ value, total }) => {
      const content = [value ?? t("(none)"), " ", h("b", {}, number(total))];
      // No filter selects the alarms that lack a field, such as those of devices with no gateway.
      if (isField && value === null) return h("span.tag", {}, content);
      const parameters = address().parameters;
      parameters.set(isField ? by : `attr.${by}`, value ?? "");
      parameters.delete("page");
      return h("a.tag", { href: `#/alarms?${parameters}` }, content);
    });
    const more = groupCount > GROUPS_SHOWN && aside(t("and {n} more", { n: groupCount - GROUPS_SHOWN }));
    return total > 1 && h("div.counts", {}, groupingChoice(t("Count by"), grouping, FIELDS), links, more);
  }
  return live(load, render, 3000, { optional: true });
}

/** @param {number} n How many alarms are listed. */
export function bulkActions(n) {
  const query = () => queryString({ ...alarmQuery(), all: true });
  const subject = t("The {n} alarm that is listed.|All {n} alarms that are listed, on every page.", { n });
  const silence = () =>
    openForm({
      title: t("New silence"),
      body: [
        h(
          "p.wide",
          {},
          subject,
          " ",
          !address().query.age && t("Later alarms that match the filters are silenced too."),
        ),
        field(t("How long"), input("duration", { value: "1h", required: true }), { hint: t("Such as 30m, 2h or 1d.") }),
        field(t("Comment"), input("comment")),
      ],
      verb: t("Silence"),
      async submit(entered) {
        await send("POST", `/alarms/silence${query()}`, {
          duration: entered("duration"),
          comment: entered("comment") || undefined,
        });
        notify(t("Silenced"));
      },
    });
  return [
    action(t("Acknowledge all"), () => openAcknowledgeForm(`/alarms/ack${query()}`, subject)),
    action(t("Silence all"), silence),
  ];
}
