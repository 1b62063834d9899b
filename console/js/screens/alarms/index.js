// What is firing and what has resolved, with the silences and any notifications that have not gone out.

import { address } from "../../core/address.js";
import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { action } from "../../ui/actions.js";
import { live } from "../../ui/live.js";
import { card, empty, heading, queryChoices, timeAgo } from "../../ui/parts.js";
import { loadPage, pager, table } from "../../ui/table.js";
import { alarmActions, handling, levelBadge, subject } from "./alarm.js";
import { deliveriesCard } from "./deliveries.js";
import { openSilenceForm, silenceList } from "./silences.js";

export function alarmsScreen() {
  const state = () => address().query.state ?? "firing";
  const states = queryChoices("state", t("State"), [
    ["firing", t("Firing")],
    ["resolved", t("Resolved")],
  ]);
  /** @param {Page<Alarm>} page */
  const render = (page) => {
    if (page.total) return [alarmTable(page.items), pager(page)];
    if (state() === "resolved") return empty("bell", t("No alarm has resolved yet"));
    return empty("check", t("No alarm is firing"), h("a", { href: "#/rules" }, t("See the rules that raise alarms")));
  };
  const list = live(() => loadPage((paging) => get("/alarms", { state: state(), ...paging }), 20), render);
  return [
    heading(t("Alarms"), { actions: action(t("New silence"), () => openSilenceForm(), { shape: "muted" }) }),
    deliveriesCard(),
    h("section.card", { "aria-label": t("Alarms") }, h("header", {}, states), list),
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
