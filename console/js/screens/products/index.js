// The products, with their devices and the settings that those share.

import { devicesAddress } from "../../core/address.js";
import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { adminAction } from "../../ui/actions.js";
import { bar } from "../../ui/bar.js";
import { live } from "../../ui/live.js";
import { aside, empty, heading, tags } from "../../ui/parts.js";
import { statusParts } from "../../ui/status.js";
import { loadPage, pager, table } from "../../ui/table.js";
import { describeTimeout } from "../../ui/timeout.js";
import { confirmReset, openNewProductForm, openProductForm } from "./form.js";

export function productsScreen() {
  const actions = adminAction(t("New product"), openNewProductForm, { style: "primary", shape: "plus" });
  const list = live(() => loadPage((paging) => get("/products", paging)), render, 5000);
  return [heading(t("Products"), { actions }), h("section.card", { "aria-label": t("Products") }, list)];
}

/** @param {Page<Product>} page */
function render(page) {
  if (!page.total) return empty("layers", t("No products"), t("A product holds the settings that its devices share."));
  /** @param {Product} product */
  const counts = ({ devices }) =>
    h("div.progress", {}, bar(statusParts(devices)), aside(t("{online} of {total} online", devices)));
  /** @param {Product} product */
  const buttons = ({ productKey, settings }) => [
    adminAction(t("Edit"), () => openProductForm(productKey)),
    settings && adminAction(t("Reset"), () => confirmReset(productKey)),
  ];
  const rows = table(page.items, ({ productKey }) => productKey, [
    [t("Product"), ({ productKey }) => h("a.key", { href: devicesAddress({ product: productKey }) }, productKey)],
    [t("Devices"), counts, "long"],
    [t("Timeout"), ({ settings }) => (settings?.timeout ? describeTimeout(settings.timeout) : aside(t("the default")))],
    [t("Schedule"), ({ settings }) => settings?.schedule],
    [t("Attributes from reports"), ({ settings }) => tags(Object.keys(settings?.attributesFromReports ?? {}))],
    [t("Actions"), buttons, "buttons"],
  ]);
  return [rows, pager(page)];
}
