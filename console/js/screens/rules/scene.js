// One scene, and what became of its runs.

import { get, path } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { toJson } from "../../core/json.js";
import { adminAction } from "../../ui/actions.js";
import { live } from "../../ui/live.js";
import { outcomeBadge } from "../../ui/outcome.js";
import { aside, card, deviceLink, empty, facts, heading, timeAgo, timeOf } from "../../ui/parts.js";
import { describeSelector } from "../../ui/selector.js";
import { because } from "../../ui/status.js";
import { loadPage, pager, table } from "../../ui/table.js";
import { trailCard } from "../accounts/audit.js";
import { openSceneForm } from "./forms.js";
import { ACTIONS, TRIGGERS, stepList } from "./kinds.js";

/** @param {string} name */
export function sceneScreen(name) {
  const load = () =>
    Promise.all([get(path`/scenes/${name}`), loadPage((paging) => get(path`/scenes/${name}/runs`, paging), 20)]);
  return [heading(name, { parent: [t("Rules"), "#/rules"] }), live(load, render), trailCard(`scenes/${name}`)];
}

/** @param {[Scene, Page<SceneRun>]} loaded */
function render([scene, runs]) {
  const about = facts([
    [t("When"), TRIGGERS[scene.trigger]],
    [t("Devices"), describeSelector(scene)],
    [t("Conditions"), scene.conditions && h("code", {}, toJson(scene.conditions))],
    [t("Does"), stepList(ACTIONS, scene.actions)],
  ]);
  const edit = adminAction(t("Edit"), () => openSceneForm(scene.name));
  return [
    card(t("Scene"), about, edit),
    card(t("Runs"), runs.total ? [runTable(runs.items), pager(runs)] : empty("bolt", t("It has not run yet"))),
  ];
}

/** @param {SceneRun[]} runs */
function runTable(runs) {
  /** @param {SceneRun} run */
  const steps = ({ steps, detail, resumesAt }) => [
    h("ol", {}, ...steps.map((step) => h("li", {}, step.detail))),
    detail && aside(detail),
    resumesAt && aside(t("Goes on at"), " ", timeOf(resumesAt)),
  ];
  return table(runs, (run) => run.id, [
    [t("Device"), ({ deviceKey, reason }) => [deviceLink(deviceKey), aside(because(reason))]],
    [t("Outcome"), ({ outcome }) => outcomeBadge(outcome)],
    [t("Started"), ({ startedAt }) => timeAgo(startedAt)],
    [t("Steps"), steps, "long longer quiet"],
  ]);
}
