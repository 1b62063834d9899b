// The audit trail: all of it with filters, and that of one item.

import { address, setQuery } from "../../core/address.js";
import { get, queryString } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { asText } from "../../core/json.js";
import { session } from "../../core/session.js";
import { downloadLink } from "../../ui/download.js";
import { input } from "../../ui/form.js";
import { live } from "../../ui/live.js";
import { aside, card, empty, timeOf } from "../../ui/parts.js";
import { loadPage, pager, table } from "../../ui/table.js";

/** A filter makes the daemon read the whole trail. */
const REFRESH = 30_000;
const FIELDS_SHOWN = 6;
const ENTRIES_OF_ITEM = 5;

/** @type {Record<string, string>} */
const FILTERS = { actor: t("Who"), action: t("Action"), target: t("Target") };

const filters = () => Object.fromEntries(Object.keys(FILTERS).map((name) => [name, address().query[name]]));

/** @param {string} target Such as `alarm-rules/down`. */
export const trailLink = (target, label = t("Audit trail")) =>
  session.isAdmin && h("a", { href: `#/accounts${queryString({ target })}` }, label);

export function auditCard() {
  /** @param {{ target: HTMLInputElement }} event */
  const onchange = ({ target }) => setQuery({ [target.name]: target.value.trim() });
  const fields = Object.entries(FILTERS).map(([name, label]) =>
    input(name, { type: "search", placeholder: label, "aria-label": label, value: filters()[name], onchange }),
  );
  /** @param {Page<AuditEntry>} page */
  const render = (page) =>
    page.total ? [auditTable(page.items, true), pager(page)] : empty("search", t("No entries"));
  const list = live(() => loadPage((paging) => get("/audit", { ...filters(), ...paging }), 20), render, REFRESH);
  const save = downloadLink(t("Export"), "/audit", () => ({ ...filters(), format: "csv" }), "audit.csv");
  return card(t("Audit trail"), [h("div.padded", {}, h("div.filters", {}, fields)), list], save);
}

/**
 * The latest changes of one item, for those who may read the trail.
 * @param {string} target
 */
export function trailCard(target) {
  /** @param {Page<AuditEntry>} page */
  const render = ({ items }) =>
    items.length > 0 && card(t("Audit trail"), auditTable(items, false), trailLink(target, t("See all")));
  const load = () => get("/audit", { target, pageSize: ENTRIES_OF_ITEM });
  return session.isAdmin && live(load, render, REFRESH, { optional: true });
}

/**
 * @param {AuditEntry[]} entries
 * @param {boolean} withTarget
 */
function auditTable(entries, withTarget) {
  /** @param {unknown} value */
  const text = (value) => (value === null ? "–" : asText(value));
  /** @param {AuditEntry} entry */
  const changes = ({ changes }) => {
    const lines = Object.entries(changes).map(([name, { from, to }]) =>
      h("div", {}, h("code", {}, name), from === null ? ` ${text(to)}` : ` ${text(from)} → ${text(to)}`),
    );
    const more = lines.splice(FIELDS_SHOWN);
    return [lines, more.length > 0 && h("details", {}, h("summary", {}, t("and {n} more", { n: more.length })), more)];
  };
  return table(entries, ({ id }) => id, [
    [t("Time"), ({ at }) => timeOf(at)],
    [t("Who"), ({ actor }) => actor],
    [t("Action"), ({ action, completed }) => [action, !completed && aside(t("may not have taken effect"))]],
    withTarget && [t("Target"), ({ target }) => h("span.key", {}, target)],
    [t("What changed"), changes, "long longer"],
  ]);
}
