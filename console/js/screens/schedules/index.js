// The list of schedules: the hours in which devices are meant to be on.

import { h } from "../../core/dom.js";
import { moment } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { adminAction } from "../../ui/actions.js";
import { live } from "../../ui/live.js";
import { confirmDeletion, getAll } from "../../ui/named.js";
import { aside, badge, card, empty } from "../../ui/parts.js";
import { table } from "../../ui/table.js";
import { openScheduleForm } from "./form.js";
import { describeWindow } from "./windows.js";

export function schedulesCard() {
  return card(
    t("Schedules"),
    live(() => getAll("/schedules"), scheduleTable, 10_000),
    adminAction(t("New schedule"), () => openScheduleForm(), { shape: "plus" }),
  );
}

/** @param {Page<Schedule & { state: ScheduleState }>} page */
function scheduleTable({ items }) {
  if (!items.length) return empty("moon", t("No schedules"), t("A schedule says when devices are meant to be on."));
  /** @param {Schedule} schedule */
  const hours = ({ windows, except = [] }) => [
    windows.map((window) => h("div", {}, describeWindow(window))),
    except.length > 0 && aside(t("except on {n} date|except on {n} dates", { n: except.length })),
  ];
  /** @param {Schedule} schedule */
  const buttons = ({ name }) => [
    adminAction(t("Edit"), () => openScheduleForm(name)),
    adminAction(t("Delete"), () => confirmDeletion("/schedules", name)),
  ];
  return table(items, ({ name }) => name, [
    [t("Name"), ({ name }) => h("span.key", {}, name)],
    [t("Windows"), hours, "long"],
    [t("Time zone"), ({ timeZone }) => timeZone],
    [t("Now"), ({ state }) => describeState(state)],
    [t("Actions"), buttons, "buttons"],
  ]);
}

/** @param {ScheduleState} state */
function describeState({ open, opensAt, closesAt }) {
  const until = opensAt ?? closesAt;
  return [
    badge(
      open ? { tone: "good", shape: "clock", label: t("Open") } : { tone: "idle", shape: "moon", label: t("Closed") },
    ),
    until && aside(t("until {time}", { time: moment(until) })),
  ];
}
