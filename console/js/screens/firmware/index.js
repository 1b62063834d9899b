// The OTA campaigns, each with its progress and its product's spread of versions.

import { get, path } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { adminAction } from "../../ui/actions.js";
import { live } from "../../ui/live.js";
import { empty, heading } from "../../ui/parts.js";
import { loadPage, pager } from "../../ui/table.js";
import { openCampaignForm } from "./form.js";
import { campaignCard, withSpread } from "./progress.js";

export function firmwareScreen() {
  const actions = adminAction(t("New campaign"), () => openCampaignForm(), { style: "primary", shape: "plus" });
  return [heading(t("Firmware"), { actions }), live(load, render, 3000)];
}

async function load() {
  /** @type {Page<CampaignProgress>} */
  const page = await loadPage((paging) => get("/ota-progress", paging), 5);
  return { page, campaigns: await Promise.all(page.items.map(withSpread)) };
}

/** @param {Awaited<ReturnType<typeof load>>} loaded */
function render({ page, campaigns }) {
  if (!page.total) {
    return h(
      "div.card",
      {},
      empty("download", t("No campaigns"), t("A campaign offers a version to each device of a product.")),
    );
  }
  const cards = campaigns.map((campaign) =>
    campaignCard(campaign, h("a.key", { href: path`#/firmware/${campaign.name}` }, campaign.name)),
  );
  return [cards, pager(page)];
}
