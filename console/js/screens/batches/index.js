// The batches of the last day.

import { get, path } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { number } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { action } from "../../ui/actions.js";
import { bar, legend } from "../../ui/bar.js";
import { live } from "../../ui/live.js";
import { outcomeBadge } from "../../ui/outcome.js";
import { aside, card, empty, heading, timeAgo } from "../../ui/parts.js";
import { loadPage, pager, table } from "../../ui/table.js";
import { batchParts } from "./batch.js";
import { openBatchForm } from "./form.js";

export function batchesScreen() {
  const list = live(
    () => loadPage((paging) => get("/batches", paging), 20),
    render,
    ({ items }) => (items.some(({ state }) => state === "running") ? 1000 : 3000),
  );
  const actions = action(t("Send a command"), () => openBatchForm(), { style: "primary", shape: "send" });
  return [heading(t("Batches"), { actions }), card(t("The last 24 hours"), list)];
}

/** @param {Page<Batch>} page */
function render(page) {
  if (!page.total)
    return empty("send", t("No batches"), t("A batch sends one command to many devices, and counts the answers."));
  /** @param {Batch} batch */
  const progress = (batch) =>
    h("div.progress", {}, bar(batchParts(batch)), legend(batchParts(batch).filter(({ count }) => count)));
  const rows = table(page.items, (batch) => batch.id, [
    [t("Command"), ({ id, service }) => [h("a.key", { href: path`#/batches/${id}` }, service), aside(id)]],
    [t("State"), ({ state }) => outcomeBadge(state)],
    [t("Devices"), ({ total }) => number(total)],
    [t("Started"), ({ createdAt }) => timeAgo(createdAt)],
    [t("Progress"), progress, "long longer"],
  ]);
  return [rows, pager(page)];
}
