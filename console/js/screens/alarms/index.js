// What is firing and what has resolved, with the silences and any notifications that have not gone out.

import { get } from "../../core/api.js";
import { h, update } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { session } from "../../core/session.js";
import { action } from "../../ui/actions.js";
import { live } from "../../ui/live.js";
import { card, empty, heading, queryChoices, timeAgo } from "../../ui/parts.js";
import { loadPage, pager, table } from "../../ui/table.js";
import { openIncidentsCard } from "../incidents/index.js";
import { alarmActions, handling, levelBadge, subject } from "./alarm.js";
import { deliveriesCard } from "./deliveries.js";
import { alarmCounts, alarmFilterBar, alarmQuery, bulkActions, isFiltered } from "./filters.js";
import { openSilenceForm, silenceList } from "./silences.js";

export function alarmsScreen() {
  const states = queryChoices("state", t("State"), [
    ["firing", t("Firing")],
    ["resolved", t("Resolved")],
  ]);
  const bulk = h("div.actions");
  /** @param {Page<Alarm>} page */
  const render = (page) => {
    const isFiring = alarmQuery().state === "firing";
    update(bulk, isFiring && page.total > 1 && bulkActions(page.total));
    if (page.total) return [alarmTable(page.items), pager(page)];
    if (isFiltered())
      return empty("search", t("No alarm matches"), h("a", { href: "#/alarms" }, t("Clear the filters")));
    if (!isFiring) return empty("bell", t("No alarm has resolved yet"));
    const rules = !session.hasScope && h("a", { href: "#/rules" }, t("See the rules that raise alarms"));
    return empty("check", t("No alarm is firing"), rules);
  };
  const list = live(() => loadPage((paging) => get("/alarms", { ...alarmQuery(), ...paging }), 20), render);
  const actions = [
    h("a.button", { href: "#/incidents" }, t("Incidents")),
    action(t("New silence"), () => openSilenceForm(), { shape: "muted" }),
  ];
  return [
    heading(t("Alarms"), { actions }),
    openIncidentsCard(),
    deliveriesCard(),
    alarmFilterBar(),
    h("section.card", { "aria-label": t("Alarms") }, h("header", {}, states, bulk), alarmCounts(), list),
    card(t("Silences"), silenceList()),
  ];
}

/** @param {Alarm[]} alarms */
function alarmTable(alarms) {
  return table(alarms, (alarm) => alarm.id, [
    [t("Device"), subject],
    [t("Level"), ({ level }) => levelBadge(level)],
    [t("Rule"), ({ rule }) => rule],
    [t("Raised"), ({ raisedAt }) => timeAgo(raisedAt)],
    [t("State"), handling, "long"],
    [t("Actions"), alarmActions, "buttons"],
  ]);
}
