// The forms for an alarm rule and for a scene.

import { create, path, send } from "../../core/api.js";
import { setting } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { notify } from "../../ui/actions.js";
import { confirm, field, input, openForm, parsed, select, textarea } from "../../ui/form.js";
import { enteredScope, scopeFields } from "../../ui/scope.js";
import { stepEditor } from "../../ui/steps.js";
import { LEVELS } from "../alarms/alarm.js";
import { ACTIONS, RECEIVERS, RULE_TRIGGERS, TRIGGERS } from "./kinds.js";

/** @import { Content } from "../../core/dom.js" */
/** @import { Entered } from "../../ui/form.js" */

/**
 * What the two forms share: a name, a trigger and a scope, saved over the rule that was there.
 * @param {object} form
 * @param {string} form.collection
 * @param {string} form.title For a new one.
 * @param {AlarmRule | Scene | undefined} form.rule
 * @param {Record<string, string>} form.triggers
 * @param {Content} form.fields
 * @param {(entered: Entered) => object} form.read
 */
function openRuleForm({ collection, title, rule, triggers, fields, read }) {
  openForm({
    title: rule ? t("Edit {name}", { name: rule.name }) : title,
    body: [
      field(t("Name"), input("name", { value: rule?.name, required: true, readonly: Boolean(rule) })),
      field(t("When"), select("trigger", Object.entries(triggers), rule?.trigger)),
      ...scopeFields(rule),
      ...[fields].flat(2),
    ],
    verb: t("Save"),
    async submit(entered) {
      const route = collection + path`/${rule?.name ?? entered("name")}`;
      const body = { ...rule, trigger: entered("trigger"), ...enteredScope(entered, rule), ...read(entered) };
      await (rule ? send("PUT", route, body) : create(route, body));
      notify(t("Saved"));
    },
  });
}

/** @param {AlarmRule} [rule] */
export function openAlarmRuleForm(rule) {
  const receivers = stepEditor(t("Notify"), RECEIVERS, rule?.notify ?? []);
  const level = rule?.level ?? "warning";
  /** @type {[string, string][]} */
  const levels = [...new Set([...LEVELS.keys(), level])].map((name) => [name, LEVELS.get(name)?.label ?? name]);
  openRuleForm({
    collection: "/alarm-rules",
    title: t("New alarm rule"),
    rule,
    triggers: RULE_TRIGGERS,
    fields: [
      field(t("Only after"), input("for", { value: setting(rule?.for ?? 0), required: true }), {
        hint: t("A shorter lapse raises no alarm."),
      }),
      field(t("Group for"), input("groupWait", { value: setting(rule?.groupWait ?? 2), required: true }), {
        hint: t("Alarms this close share a notification."),
      }),
      field(t("Level"), select("level", levels, level)),
      receivers.element,
    ],
    read: (entered) => ({
      level: entered("level"),
      for: entered("for"),
      groupWait: entered("groupWait"),
      notify: receivers.read(),
    }),
  });
}

/** @param {Scene} [scene] */
export function openSceneForm(scene) {
  const actions = stepEditor(t("Do, in this order"), ACTIONS, scene?.actions ?? []);
  const conditions = textarea("conditions", JSON.stringify(scene?.conditions) ?? "", {
    placeholder: '{"time": {"from": "22:00", "to": "06:00", "zone": "Asia/Shanghai"}}',
  });
  openRuleForm({
    collection: "/scenes",
    title: t("New scene"),
    rule: scene,
    triggers: TRIGGERS,
    fields: [actions.element, field(t("Conditions, as JSON"), conditions, { wide: true })],
    read: (entered) => ({
      actions: actions.read(),
      conditions: entered("conditions") ? parsed(t("Conditions"), entered("conditions")) : undefined,
    }),
  });
}

/**
 * @param {string} collection
 * @param {string} name
 */
export function confirmDeletion(collection, name) {
  confirm(t("Delete {name}?", { name }), t("This cannot be undone."), t("Delete"), async () => {
    await send("DELETE", collection + path`/${name}`);
    notify(t("Deleted"));
  });
}
