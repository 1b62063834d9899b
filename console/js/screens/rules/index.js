// The alarm rules, the contacts, the scenes and the schedules.

import { path } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { SECOND, span } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { action, adminAction } from "../../ui/actions.js";
import { live } from "../../ui/live.js";
import { confirmDeletion, getAll } from "../../ui/named.js";
import { aside, card, empty, heading } from "../../ui/parts.js";
import { describeSelector } from "../../ui/selector.js";
import { table } from "../../ui/table.js";
import { trailLink } from "../accounts/audit.js";
import { levelBadge } from "../alarms/alarm.js";
import { schedulesCard } from "../schedules/index.js";
import { receivers, testChannels } from "./channels.js";
import { contactsCard } from "./contacts.js";
import { openAlarmRuleForm, openSceneForm } from "./forms.js";
import { ACTIONS, RULE_TRIGGERS, stepList } from "./kinds.js";

export function rulesScreen() {
  return [
    heading(t("Rules")),
    card(
      t("Alarm rules"),
      live(() => getAll("/alarm-rules"), ruleTable, 10_000),
      adminAction(t("New alarm rule"), () => openAlarmRuleForm(), { shape: "plus" }),
    ),
    contactsCard(),
    card(
      t("Scenes"),
      live(() => getAll("/scenes"), sceneTable, 10_000),
      adminAction(t("New scene"), () => openSceneForm(), { shape: "plus" }),
    ),
    schedulesCard(),
  ];
}

/** @param {Page<AlarmRule>} page */
function ruleTable({ items }) {
  if (!items.length) return empty("bell", t("No alarm rules"), t("Without a rule, no alarm is raised."));
  /** @param {AlarmRule} rule */
  const when = (rule) => [
    RULE_TRIGGERS[rule.trigger],
    rule.for > 0 &&
      aside(
        t(rule.trigger === "neverSeen" ? "within {span} of its registration" : "and stays so for {span}", {
          span: span(rule.for * SECOND),
        }),
      ),
    rule.groupBy && aside(t("finds causes by {names}", { names: rule.groupBy.join(", ") })),
  ];
  const resolves = t("Its alarms are resolved, and those who were paged are told.");
  /** @param {AlarmRule} rule */
  const buttons = (rule) => [
    (rule.notify.length > 0 || rule.escalate) && action(t("Test"), () => testChannels(path`/alarm-rules/${rule.name}`)),
    adminAction(t("Edit"), () => openAlarmRuleForm(rule.name)),
    adminAction(t("Delete"), () => confirmDeletion("/alarm-rules", rule.name, resolves)),
  ];
  return table(items, (rule) => rule.name, [
    [t("Name"), ({ name }) => [h("span.key", {}, name), aside(trailLink(`alarm-rules/${name}`))]],
    [t("Level"), ({ level }) => levelBadge(level)],
    [t("When"), when],
    [t("Devices"), (rule) => rule.trigger !== "blind" && describeSelector(rule)],
    [t("Notify"), paging, "long"],
    [t("Actions"), buttons, "buttons"],
  ]);
}

/** @param {AlarmRule} rule */
function paging({ notify, escalate = [], repeat }) {
  const steps = escalate.flatMap(({ after, schedule, notify }) => [
    aside(t("after {span}", { span: span(after * SECOND) }), schedule && `, ${t("during {schedule}", { schedule })}`),
    stepList(receivers(), notify),
  ]);
  return [
    stepList(receivers(), notify) || aside(t("Shown here only")),
    steps,
    repeat && aside(t("reminds every {span}", { span: span(repeat * SECOND) })),
  ];
}

/** @param {Page<Scene>} page */
function sceneTable({ items }) {
  if (!items.length) return empty("bolt", t("No scenes"), t("A scene acts by itself when a device changes."));
  /** @param {Scene} scene */
  const buttons = (scene) => [
    adminAction(t("Edit"), () => openSceneForm(scene.name)),
    adminAction(t("Delete"), () => confirmDeletion("/scenes", scene.name)),
  ];
  return table(items, (scene) => scene.name, [
    [t("Name"), ({ name }) => h("a.key", { href: path`#/rules/${name}` }, name)],
    [t("When"), ({ trigger, conditions }) => [RULE_TRIGGERS[trigger], conditions && aside(t("with conditions"))]],
    [t("Devices"), describeSelector],
    [t("Does"), ({ actions }) => stepList(ACTIONS, actions), "long"],
    [t("Actions"), buttons, "buttons"],
  ]);
}
