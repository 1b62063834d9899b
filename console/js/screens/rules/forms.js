// The forms for an alarm rule and for a scene.

import { IF_NEW, openForEdit, path, send } from "../../core/api.js";
import { setting } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { toJson } from "../../core/json.js";
import { notify } from "../../ui/actions.js";
import { confirm, field, input, keyIn, openForm, parsed, select, textarea } from "../../ui/form.js";
import { listEditor } from "../../ui/rows.js";
import { selectorEditor } from "../../ui/selector.js";
import { stepEditor } from "../../ui/steps.js";
import { LEVELS } from "../alarms/alarm.js";
import { offerBackfill } from "./backfill.js";
import { ACTIONS, RECEIVERS, RULE_TRIGGERS, TRIGGERS } from "./kinds.js";

/** @import { Content } from "../../core/dom.js" */
/** @import { Entered } from "../../ui/form.js" */

/**
 * What the two forms share: a name, a trigger and a selector, saved over the rule that was there.
 * @param {object} form
 * @param {string} form.collection
 * @param {string} form.title For a new one.
 * @param {Opened<AlarmRule | Scene | undefined>} form.opened
 * @param {Record<string, string>} form.triggers
 * @param {Content} form.fields
 * @param {(entered: Entered) => object} form.read
 * @param {(name: string, trigger: string) => unknown} [form.saved]
 */
function openRuleForm({ collection, title, opened: { item: rule, unchanged }, triggers, fields, read, saved }) {
  const selector = selectorEditor(rule);
  openForm({
    title: rule ? t("Edit {name}", { name: rule.name }) : title,
    body: [
      field(t("Name"), input("name", { value: rule?.name, required: true, readonly: Boolean(rule) })),
      field(t("When"), select("trigger", Object.entries(triggers), rule?.trigger)),
      selector.element,
      ...[fields].flat(2),
    ],
    verb: t("Save"),
    changed: selector.count,
    async submit(entered) {
      const name = rule?.name ?? keyIn(entered, "name");
      const body = { ...rule, trigger: entered("trigger"), ...selector.read(entered), ...read(entered) };
      await send("PUT", collection + path`/${name}`, body, unchanged);
      notify(t("Saved"));
      await saved?.(name, body.trigger);
    },
  });
}

/**
 * The rule is read again, since the list that named it may be seconds old.
 * @param {string} collection
 * @param {string} [name] Absent for a new one.
 */
const openRule = async (collection, name) =>
  name ? openForEdit(collection + path`/${name}`) : { item: undefined, unchanged: IF_NEW };

/** @param {string} [name] */
export async function openAlarmRuleForm(name) {
  /** @type {Opened<AlarmRule | undefined>} */
  const opened = await openRule("/alarm-rules", name);
  const rule = opened.item;
  const receivers = stepEditor("notify", t("Notify"), RECEIVERS, rule?.notify ?? []);
  const groupBy = listEditor(
    "groupBy",
    t("Find causes by"),
    { label: t("Cause"), suggest: () => "attribute" },
    rule?.groupBy,
    t("Attributes, product or gateway. Devices that fail together then make one incident."),
  );
  const level = rule?.level ?? "warning";
  /** @type {[string, string][]} */
  const levels = [...new Set([...LEVELS.keys(), level])].map((name) => [name, LEVELS.get(name)?.label ?? name]);
  openRuleForm({
    collection: "/alarm-rules",
    title: t("New alarm rule"),
    opened,
    triggers: RULE_TRIGGERS,
    fields: [
      field(t("Only after"), input("for", { value: setting(rule?.for ?? 0), required: true }), {
        hint: t("A shorter lapse raises no alarm."),
      }),
      field(t("Group for"), input("groupWait", { value: setting(rule?.groupWait ?? 2), required: true }), {
        hint: t("Alarms this close share a notification."),
      }),
      field(t("Level"), select("level", levels, level)),
      groupBy.element,
      receivers.element,
    ],
    read: (entered) => ({
      level: entered("level"),
      for: entered("for"),
      groupWait: entered("groupWait"),
      groupBy: groupBy.read(),
      notify: receivers.read(),
    }),
    saved: (name, trigger) => trigger === "offline" && offerBackfill(name),
  });
}

/** @param {string} [name] */
export async function openSceneForm(name) {
  /** @type {Opened<Scene | undefined>} */
  const opened = await openRule("/scenes", name);
  const scene = opened.item;
  const actions = stepEditor("actions", t("Do, in this order"), ACTIONS, scene?.actions ?? []);
  const conditions = textarea("conditions", toJson(scene?.conditions), {
    placeholder: '{"time": {"from": "22:00", "to": "06:00", "zone": "Asia/Shanghai"}}',
  });
  openRuleForm({
    collection: "/scenes",
    title: t("New scene"),
    opened,
    triggers: TRIGGERS,
    fields: [actions.element, field(t("Conditions, as JSON"), conditions, { wide: true })],
    read: (entered) => ({
      actions: actions.read(),
      conditions: entered("conditions") ? parsed("conditions", entered("conditions")) : undefined,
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
