// The outages of the day whose bar has been chosen.

import { address, setQuery } from "../../core/address.js";
import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { MINUTE, measuredSpan } from "../../core/format.js";
import { locale, t } from "../../core/i18n.js";
import { live } from "../../ui/live.js";
import { aside, card, deviceLink, empty } from "../../ui/parts.js";
import { loadPage, pager, table } from "../../ui/table.js";
import { reportQuery, timeZone } from "./query.js";

/**
 * @param {number} at
 * @param {Intl.DateTimeFormatOptions} options
 */
const inZone = (at, options) =>
  new Date(at).toLocaleString(locale, { ...options, hourCycle: "h23", timeZone: timeZone() });

/** @param {number} at */
export const dayName = (at) => inZone(at, { dateStyle: "medium" });

export const outagesCard = () => live(load, render, 5 * MINUTE, { optional: true });

async function load() {
  const { day, dayEnd, group, by = "" } = address().query;
  if (!day) return undefined;
  const filter = ["product", "gateway", "device"].includes(by) ? by : `attr.${by}`;
  const query = {
    ...reportQuery(),
    month: null,
    by: null,
    target: null,
    from: day,
    to: dayEnd,
    ...(by && group && { [filter]: group.trim() }),
  };
  /** @type {Page<Outage>} */
  const page = await loadPage((paging) => get("/availability/outages", { ...query, ...paging }), 10, "outagesPage");
  return {
    page,
    title: [t("Outages on {day}", { day: dayName(Number(day)) }), group?.trim()].filter(Boolean).join(" · "),
  };
}

/** @param {Awaited<ReturnType<typeof load>>} loaded */
function render(loaded) {
  if (!loaded) return false;
  const { page, title } = loaded;
  /** @param {number} at */
  const time = (at) => inZone(at, { timeStyle: "medium" });
  const rows = table(page.items, ({ deviceKey, from }) => `${deviceKey} ${from}`, [
    [t("Device"), ({ deviceKey }) => deviceLink(deviceKey)],
    [t("Offline"), ({ offlineMs }) => measuredSpan(offlineMs)],
    [t("From"), ({ from }) => time(from)],
    [t("Until"), ({ to, recovered }) => (recovered ? time(to) : aside(t("not back that day")))],
  ]);
  const onclick = () =>
    setQuery({ day: null, dayEnd: null, group: null, outagesPage: null, page: address().query.page });
  const close = h("button.button", { type: "button", onclick }, t("Close"));
  return card(title, page.total ? [rows, pager(page, "outagesPage")] : empty("check", t("No outages")), close);
}
