// The kinds of channel that alarm rules and contacts send on, and the test of them.

import { ApiError, send } from "../../core/api.js";
import { t } from "../../core/i18n.js";
import { notify } from "../../ui/actions.js";
import { getAll } from "../../ui/named.js";
import { byName } from "../../ui/rows.js";

/** @import { Input, Kind } from "../../ui/steps.js" */

/** @type {Input} */
const LANGUAGE = [
  t("Language"),
  undefined,
  [
    ["", t("In the daemon's language")],
    ["en", "English"],
    ["zh", "中文"],
  ],
];

/** @type {Input} */
const SECRET = [t("Signing secret, if any")];

/**
 * A kind whose inputs are each the text of one field.
 * @param {string} label
 * @param {Record<string, Input>} fields
 * @returns {Kind}
 */
function plain(label, fields) {
  const names = Object.keys(fields);
  return {
    label,
    inputs: Object.values(fields),
    show: (step) => names.map((name) => step[name]),
    read: (texts) => Object.fromEntries(names.map((name, place) => [name, texts[place] || undefined])),
  };
}

/**
 * A kind that posts to a URL, with headers in its last input.
 * @param {Kind} kind
 * @returns {Kind}
 */
const withHeaders = (kind) => ({
  ...kind,
  inputs: [...kind.inputs, [t("Headers"), t("Headers, if any, one on each line: Authorization: Bearer …"), true]],
  show: (step) => [
    ...kind.show(step),
    Object.entries(step.headers ?? {})
      .map(([name, value]) => `${name}: ${value}`)
      .join("\n"),
  ],
  read: (texts, field) => ({ ...kind.read(texts, field), headers: readHeaders(texts.at(-1) ?? "", field) }),
});

/**
 * @param {string} text
 * @param {string} field
 */
function readHeaders(text, field) {
  const lines = text.split("\n").filter((line) => line.trim());
  const rows = lines.map((line) => {
    const [, name, value] = /^\s*([^\s:]+)\s*:(.*)$/.exec(line) ?? [];
    if (!name) throw new ApiError(400, t("Write each header as Name: value."), { field });
    return [name, value?.trim() ?? ""];
  });
  return rows.length ? byName(field, rows, ([value]) => value) : undefined;
}

export const WEBHOOK = withHeaders(plain("Webhook", { webhook: ["URL", "https://"], secret: SECRET }));

/** @type {Record<string, Kind>} */
export const CHANNELS = {
  webhook: WEBHOOK,
  email: plain(t("E-mail"), { email: [t("Address"), "oncall@example.com"], language: LANGUAGE }),
  pagerduty: plain("PagerDuty", {
    pagerduty: [t("Routing key")],
    url: ["URL", t("Another URL, if any")],
    language: LANGUAGE,
  }),
  slack: plain("Slack", { slack: ["URL", "https://hooks.slack.com/services/…"], language: LANGUAGE }),
  teams: plain("Teams", { teams: ["URL", "https://"], language: LANGUAGE }),
  telegram: plain("Telegram", { telegram: [t("Bot token")], chat: [t("Chat id")], language: LANGUAGE }),
  dingtalk: plain(t("DingTalk"), { dingtalk: ["URL", "https://"], secret: SECRET, language: LANGUAGE }),
  feishu: plain(t("Feishu"), { feishu: ["URL", "https://"], secret: SECRET, language: LANGUAGE }),
  mqtt: plain("MQTT", { mqtt: [t("Topic")] }),
  alertmanager: withHeaders(plain("Alertmanager", { alertmanager: ["URL", "http://"] })),
};

/**
 * What an alarm rule can notify: a channel, or one of these contacts.
 * @param {string[]} contacts
 * @returns {Record<string, Kind>}
 */
export function receivers(contacts = []) {
  const choices = contacts.map((name) => /** @type {[string, string]} */ ([name, name]));
  return { ...CHANNELS, contact: plain(t("Contact"), { contact: [t("Contact"), undefined, choices] }) };
}

/** @returns {Promise<string[]>} */
export async function contactNames() {
  /** @type {Page<Contact>} */
  const { items } = await getAll("/contacts");
  return items.map(({ name }) => name);
}

/** @param {string} route Of an alarm rule or a contact. */
export async function testChannels(route) {
  notify(t("Sending a test…"), "busy");
  /** @type {{ results: { target: string, delivered: boolean, error: string | null }[] }} */
  const { results } = await send("POST", `${route}/test`);
  const failures = results.filter(({ delivered }) => !delivered).map(({ target, error }) => `${target}: ${error}`);
  if (failures.length) throw new Error(failures.join("; "));
  notify(t("The test notification was delivered"));
}
