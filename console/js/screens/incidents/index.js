// The list of all incidents, and the card of the open ones that leads the overview and the alarms.

import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { live } from "../../ui/live.js";
import { card, empty, heading } from "../../ui/parts.js";
import { loadPage, pager } from "../../ui/table.js";
import { incidentTable } from "./incident.js";

export function incidentsScreen() {
  const advice = t("Give an alarm rule attributes to group by, and devices that fail together make one incident.");
  /** @param {Page<Incident>} page */
  const render = (page) =>
    page.total ? [incidentTable(page.items), pager(page)] : empty("layers", t("No incidents"), advice);
  const list = live(() => loadPage((paging) => get("/incidents", paging), 20), render);
  return [heading(t("Incidents"), { parent: [t("Alarms"), "#/alarms"] }), h("section.card", {}, list)];
}

export function openIncidentsCard() {
  /** @param {Page<Incident>} page */
  const render = ({ items }) =>
    items.length > 0 && card(t("Open incidents"), incidentTable(items), h("a", { href: "#/incidents" }, t("See all")));
  return live(() => get("/incidents", { state: "open" }), render, 2000, { optional: true });
}
