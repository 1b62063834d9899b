// The forms for an alarm rule and for a scene.

import { path, send } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { setting } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { toJson } from "../../core/json.js";
import { explain } from "../../core/refusals.js";
import { notify } from "../../ui/actions.js";
import { checkbox, field, input, keyIn, openForm, parsed, select, textarea } from "../../ui/form.js";
import { getAll, nameField, openNamed } from "../../ui/named.js";
import { listEditor } from "../../ui/rows.js";
import { requireConsent, selectorEditor } from "../../ui/selector.js";
import { stepEditor } from "../../ui/steps.js";
import { LEVELS } from "../alarms/alarm.js";
import { scheduleOptions } from "../schedules/form.js";
import { offerBackfill } from "./backfill.js";
import { contactNames, receivers } from "./channels.js";
import { escalationEditor } from "./escalation.js";
import { ACTIONS, RULE_TRIGGERS, TRIGGERS, raising } from "./kinds.js";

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
 * @param {(route: string, body: object) => Promise<void>} [form.check] Throws to keep the form open.
 * @param {(name: string, trigger: string) => unknown} [form.saved]
 */
function openRuleForm({ collection, title, opened: { item: rule, unchanged }, triggers, fields, read, check, saved }) {
  const selector = selectorEditor(rule);
  const devices = h("div.part", {}, selector.element);
  openForm({
    title: rule ? t("Edit {name}", { name: rule.name }) : title,
    body: [
      nameField(rule?.name),
      field(t("When"), select("trigger", Object.entries(triggers), rule?.trigger)),
      devices,
      ...[fields].flat(2),
    ],
    verb: t("Save"),
    changed(entered) {
      devices.hidden = entered("trigger") === "blind";
      selector.count(entered);
    },
    async submit(entered) {
      const name = rule?.name ?? keyIn(entered, "name");
      const selected = Object.entries(selector.read(entered)).map(([name, value]) => [
        name,
        devices.hidden ? undefined : value,
      ]);
      const body = { ...rule, trigger: entered("trigger"), ...Object.fromEntries(selected), ...read(entered) };
      await check?.(collection + path`/${name}`, body);
      await send("PUT", collection + path`/${name}`, body, unchanged);
      notify(t("Saved"));
      await saved?.(name, body.trigger);
    },
  });
}

/** @param {string} [name] */
export async function openAlarmRuleForm(name) {
  /** @type {Opened<AlarmRule | undefined>} */
  const opened = await openNamed("/alarm-rules", name);
  const rule = opened.item;
  const [kinds, schedules] = await Promise.all([contactNames().then(receivers), scheduleOptions()]);
  const channels = stepEditor("notify", t("Notify"), kinds, rule?.notify ?? []);
  const escalation = escalationEditor(rule?.escalate ?? [], kinds, schedules);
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
      channels.element,
      escalation.element,
      field(
        t("Remind every"),
        input("repeat", { value: rule?.repeat && setting(rule.repeat), placeholder: t("Never") }),
        {
          hint: t("Until somebody acknowledges it."),
        },
      ),
    ],
    read: (entered) => ({
      level: entered("level"),
      for: entered("for"),
      groupWait: entered("groupWait"),
      groupBy: groupBy.read(),
      notify: channels.read(),
      escalate: escalation.read(),
      repeat: entered("repeat") || undefined,
    }),
    saved: (name, trigger) => trigger === "offline" && offerBackfill(name),
  });
}

/** @param {string} [name] */
export async function openSceneForm(name) {
  /** @type {Opened<Scene | undefined>} */
  const opened = await openNamed("/scenes", name);
  const scene = opened.item;
  /** @type {Page<AlarmRule>} */
  const { items: rules } = await getAll("/alarm-rules");
  const alarm = raising(rules.filter(({ trigger }) => trigger === "scene").map(({ name }) => name));
  const actions = stepEditor("actions", t("Do, in this order"), { ...ACTIONS, alarm }, scene?.actions ?? [], {
    ordered: true,
  });
  const consent = checkbox("warned", t("Save it all the same"));
  requireConsent(consent, false);
  let warnedOf = "";
  const conditions = textarea("conditions", toJson(scene?.conditions), {
    placeholder: '{"time": {"from": "22:00", "to": "06:00", "zone": "Asia/Shanghai"}}',
  });
  openRuleForm({
    collection: "/scenes",
    title: t("New scene"),
    opened,
    triggers: TRIGGERS,
    fields: [actions.element, field(t("Conditions, as JSON"), conditions, { wide: true }), consent],
    async check(route, body) {
      /** @type {{ warnings?: string[] }} */
      const { warnings = [] } = await send("PUT", `${route}?dryRun=true`, body);
      // The number of waiting runs may have changed since the warning was shown.
      const subject = warnings.join().replace(/\d+$|\d+,/, "");
      if (!subject || subject === warnedOf) return;
      warnedOf = subject;
      requireConsent(consent, true);
      throw new Error(explain(warnings.join("\n")));
    },
    read: (entered) => ({
      actions: actions.read(),
      conditions: entered("conditions") ? parsed("conditions", entered("conditions")) : undefined,
    }),
  });
}
