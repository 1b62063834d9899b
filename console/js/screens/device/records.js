// The lists on a device's screen: its changes, readings, alarms, firmware, and what the hooks did.

import { get, path, unlessMissing } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { number } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { asText } from "../../core/json.js";
import { session } from "../../core/session.js";
import { outcomeBadge } from "../../ui/outcome.js";
import { aside, card, empty, facts, timeAgo, timeOf } from "../../ui/parts.js";
import { because, statusBadge } from "../../ui/status.js";
import { loadPage, pager, table } from "../../ui/table.js";
import { alarmActions, handling, levelBadge } from "../alarms/alarm.js";
import { deliveryBadge } from "../alarms/deliveries.js";

const LONGEST_VALUE = 200;

/** @type {Record<string, string>} */
const HOOKS = { northbound: t("Northbound"), alarm: t("Alarm"), scene: t("Scene"), ota: t("Firmware") };

/** @param {Page<Transition>} page */
export function transitions(page) {
  if (!page.total) return empty("clock", t("No changes yet"));
  const rows = table(page.items, ({ seq }) => String(seq), [
    [t("Time"), ({ at }) => timeOf(at)],
    [t("Change"), ({ type }) => statusBadge(type)],
    [t("Why"), ({ reason }) => because(reason), "quiet"],
  ]);
  return [rows, pager(page, "changesPage")];
}

/** @param {Latest} latest */
export function readings({ properties, keeping }) {
  const caution = !keeping && h("p.padded", {}, aside(t("New reports are not being kept, so these may be old.")));
  if (!properties.length) return [empty("overview", t("No readings yet")), caution];
  const rows = properties.map(({ key, name, unit, value, at, error }) =>
    h(
      "li",
      { "data-key": key },
      h("div", {}, name ?? key, at && aside(timeAgo(at))),
      h("div.reading", {}, at ? [h("b", {}, shown(value)), unit && ` ${unit}`] : "–", error && aside(error)),
    ),
  );
  return [h("ul.rows", {}, rows), caution];
}

/** @param {unknown} value */
function shown(value) {
  if (Number.isSafeInteger(value)) return number(Number(value));
  const text = asText(value);
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
}

/** @param {Page<Alarm>} page */
export function alarms({ items }) {
  const rows = table(items, ({ id }) => id, [
    [t("Rule"), ({ rule }) => rule],
    [t("Level"), ({ level }) => levelBadge(level)],
    [t("State"), handling],
    [t("Actions"), alarmActions, "buttons"],
  ]);
  return items.length > 0 && card(t("Firing alarms"), rows);
}

/** @param {Page<DeviceVersion>} page */
export function versions({ items }) {
  /** @param {Upgrade} upgrade */
  const progress = ({ campaign, state }) =>
    aside(h("a", { href: path`#/firmware/${campaign}` }, campaign), " ", outcomeBadge(state));
  const modules = facts(items.map(({ module, version, upgrade }) => [module, [version, upgrade && progress(upgrade)]]));
  return items.length > 0 && card(t("Firmware"), modules);
}

/**
 * The daemon keeps a delivery only until it is delivered or discarded, so those that are found need attention.
 * @param {string} route The device's.
 * @param {number} pageSize
 */
export async function loadActivity(route, pageSize) {
  /** @type {[Page<Activity>, Page<Delivery> | undefined]} */
  const [page, waiting] = await Promise.all([
    loadPage((paging) => get(`${route}/activity`, paging), pageSize, "activityPage"),
    // Deliveries are the whole fleet's.
    session.hasScope ? undefined : get("/deliveries", { pageSize: 1 }),
  ]);
  const ids = waiting?.total ? [...new Set(page.items.flatMap(({ deliveries }) => deliveries ?? []))] : [];
  /** @type {(Delivery | undefined)[]} */
  const found = await Promise.all(ids.map((id) => get(path`/deliveries/${id}`).catch(unlessMissing)));
  return { page, undelivered: found.flatMap((delivery) => delivery ?? []) };
}

/** @param {{ page: Page<Activity>, undelivered: Delivery[] }} loaded */
export function activity({ page, undelivered }) {
  if (!page.total) return empty("bolt", t("No hook has acted on it yet"));
  /** @param {Activity} entry */
  const detail = ({ detail, deliveries }) => [
    detail,
    ...undelivered
      .filter(({ id }) => deliveries?.includes(id))
      .map((delivery) => aside(deliveryBadge(delivery), ` ${delivery.target} ${delivery.error ?? ""}`)),
  ];
  const rows = table(page.items, ({ at, hook }) => `${at} ${hook}`, [
    [t("Time"), ({ at }) => timeOf(at)],
    [t("Outcome"), ({ outcome }) => outcomeBadge(outcome)],
    [t("Hook"), ({ hook }) => HOOKS[hook] ?? hook, "word"],
    [t("Detail"), detail, "quiet"],
  ]);
  return [rows, pager(page, "activityPage")];
}
