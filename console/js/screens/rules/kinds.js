// The kinds of trigger and action that rules and scenes are made of.

import { h } from "../../core/dom.js";
import { setting } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { asText } from "../../core/json.js";
import { parsed } from "../../ui/form.js";
import { kindOf } from "../../ui/steps.js";
import { WEBHOOK } from "./channels.js";

/** @import { Kind, Step } from "../../ui/steps.js" */

/** @type {Record<string, string>} */
export const TRIGGERS = {
  offline: t("A device goes offline"),
  online: t("A device comes online"),
  unstable: t("A device becomes unstable"),
};

/** @type {Record<string, string>} */
export const RULE_TRIGGERS = {
  ...TRIGGERS,
  neverSeen: t("A device is registered and never heard"),
  blind: t("The daemon cannot hear the fleet"),
  scene: t("A scene raises it"),
};

/**
 * @param {string[]} rules Those that a scene can raise.
 * @returns {Kind}
 */
export const raising = (rules) => ({
  label: t("Raise"),
  inputs: [
    [
      t("Rule"),
      undefined,
      rules.length ? rules.map((name) => [name, name]) : [["", t("No rule is raised by a scene")]],
    ],
  ],
  show: ({ alarm }) => [alarm.rule],
  read: ([rule]) => ({ alarm: { rule } }),
});

/** @type {Record<string, Kind>} */
export const ACTIONS = {
  publish: {
    label: t("Publish"),
    inputs: [
      [t("Topic"), "site/{deviceKey}/lost"],
      [t("Payload"), '{"at": {at}}', true],
    ],
    show: ({ publish }) => [publish.topic, asText(publish.payload)],
    // As text it is sent exactly as it was typed. The daemon escapes what it fills into text that is JSON.
    read: ([topic, payload]) => ({ publish: { topic, payload } }),
  },
  service: {
    label: t("Command"),
    inputs: [[t("Service")], [t("Parameters, as JSON")], [t("To another device")]],
    show: ({ service }) => [service.name, asText(service.params), service.deviceKey],
    read: ([name, params, deviceKey], field) => ({
      service: {
        name,
        params: params ? parsed(field, params) : undefined,
        deviceKey: deviceKey || undefined,
      },
    }),
  },
  webhook: WEBHOOK,
  alarm: raising([]),
  wait: {
    label: t("Wait"),
    inputs: [[t("How long"), "5m"]],
    show: ({ wait }) => [setting(wait)],
    read: ([wait]) => ({ wait }),
  },
};

/**
 * @param {Record<string, Kind>} kinds
 * @param {Step[]} steps
 */
export function stepList(kinds, steps) {
  const items = steps.map((step) => {
    const kind = kinds[kindOf(kinds, step)];
    return h(
      "li",
      {},
      h("span.tag", {}, kind?.label),
      " ",
      h("code", {}, kind?.show(step)[0]?.replace(/<secret:\w+>/, "…")),
    );
  });
  return items.length > 0 && h("ol", {}, items);
}
