// Notifications that have failed to reach their receivers. The card is there only while there are some.

import { get, path, send } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { session } from "../../core/session.js";
import { action, adminAction, notify } from "../../ui/actions.js";
import { confirm } from "../../ui/form.js";
import { live } from "../../ui/live.js";
import { aside, badge, card, timeAgo } from "../../ui/parts.js";
import { loadPage, pager, table } from "../../ui/table.js";

const SHOWN = 10;

/** @param {Delivery} delivery */
export function deliveryBadge({ state, error, retrying }) {
  if (state === "parked")
    return badge({ tone: "bad", shape: "cross", label: retrying ? t("Still retrying") : t("Given up") });
  return badge({ tone: error ? "warn" : "busy", shape: "clock", label: error ? t("Retrying") : t("Waiting") });
}

/**
 * Every delivery waits for a moment, and the screen must not jump about for that.
 * @param {Delivery} delivery
 */
const hasFailed = ({ state, error }) => state === "parked" || Boolean(error);

/** For the overview: which receivers are failing, and why. */
export function failingDeliveryCard() {
  /** @param {Page<Delivery>} page */
  const render = ({ items, total }) => {
    const failing = new Map(items.filter(hasFailed).map(({ target, error }) => [target, error]));
    const rows = [...failing].map(([target, error]) => h("li", {}, h("div", {}, h("code", {}, target), aside(error))));
    const label = t("{n} notification not delivered|{n} notifications not delivered", { n: total });
    const count = h(
      "li",
      {},
      badge({ tone: "bad", shape: "warning", label }),
      h("a", { href: "#/alarms" }, t("See all")),
    );
    return rows.length > 0 && card(t("Delivery is failing"), h("ul.rows", {}, count, rows));
  };
  return !session.hasScope && live(() => get("/deliveries", { pageSize: SHOWN }), render, 5000, { optional: true });
}

export function deliveriesCard() {
  /** @param {Page<Delivery>} page */
  const render = (page) => {
    const { items, total } = page;
    if (page.page === 1 && !items.some(hasFailed)) return false;
    const parked = items.some(({ state }) => state === "parked");
    const buttons = parked && [
      action(t("Send all again"), () => replay("/deliveries/replay")),
      adminAction(t("Discard all"), () => discard("POST", "/deliveries/discard"), { style: "danger" }),
    ];
    const title = t("{n} notification not delivered|{n} notifications not delivered", { n: total });
    return card(title, [deliveryTable(items), pager(page, "deliveriesPage")], h("div.actions", {}, buttons));
  };
  const load = () => loadPage((paging) => get("/deliveries", paging), SHOWN, "deliveriesPage");
  return !session.hasScope && live(load, render, 3000, { optional: true });
}

/** @param {Delivery[]} deliveries */
function deliveryTable(deliveries) {
  /** @param {Delivery} delivery */
  const buttons = ({ id, state }) => [
    state === "parked" && action(t("Send again"), () => replay(path`/deliveries/${id}/replay`)),
    adminAction(t("Discard"), () => discard("DELETE", path`/deliveries/${id}`)),
  ];
  return table(deliveries, (delivery) => delivery.id, [
    [t("About"), ({ summary }) => summary, "long"],
    [
      t("Receiver"),
      ({ target, type, source }) => [h("code", {}, target), aside(`${Object.values(source)[0]} · ${type}`)],
    ],
    [t("State"), deliveryBadge],
    [t("Created"), ({ createdAt }) => timeAgo(createdAt)],
    [t("Error"), ({ error }) => error, "long quiet"],
    [t("Actions"), buttons, "buttons"],
  ]);
}

/** @param {string} route */
async function replay(route) {
  const { replayed } = await send("POST", route);
  notify(t("{n} queued again", { n: replayed }));
}

/**
 * @param {"POST" | "DELETE"} method
 * @param {string} route
 */
function discard(method, route) {
  confirm(t("Discard"), t("What is discarded is never sent."), t("Discard"), () => send(method, route));
}
