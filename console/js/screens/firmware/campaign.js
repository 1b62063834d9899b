// One campaign, and where each of its devices stands.

import { address } from "../../core/address.js";
import { get, path, send } from "../../core/api.js";
import { t } from "../../core/i18n.js";
import { adminAction } from "../../ui/actions.js";
import { confirm } from "../../ui/form.js";
import { live } from "../../ui/live.js";
import { outcomeBadge, outcomeOptions } from "../../ui/outcome.js";
import { card, deviceLink, empty, heading, queryChoices, timeAgo } from "../../ui/parts.js";
import { loadPage, pager, table } from "../../ui/table.js";
import { FAILURES, UPGRADE_STATES, campaignCard, withSpread } from "./progress.js";

/** @param {string} name */
export function campaignScreen(name) {
  const route = path`/ota-campaigns/${name}`;
  const progress = async () => withSpread(await get(`${route}/progress`));
  const devices = () => loadPage((paging) => get(`${route}/devices`, { state: address().query.state, ...paging }));
  const remove = () =>
    confirm(t("Delete {name}?", { name }), t("This cannot be undone."), t("Delete"), async () => {
      await send("DELETE", route);
      location.hash = "#/firmware";
    });
  return [
    heading(name, {
      parent: [t("Firmware"), "#/firmware"],
      actions: adminAction(t("Delete"), remove, { style: "danger" }),
    }),
    live(progress, (campaign) => campaignCard(campaign, t("Progress")), 2000, { subject: true }),
    card(t("Devices"), live(devices, upgradeTable), queryChoices("state", t("State"), outcomeOptions(UPGRADE_STATES))),
  ];
}

/** @param {Page<Upgrade & { deviceKey: string, version: string }>} page */
function upgradeTable(page) {
  if (!page.total) return empty("search", t("No device matches"));
  /** @param {Upgrade} upgrade */
  const detail = ({ state, step, failure, desc }) =>
    [failure && FAILURES[failure], state === "upgrading" && step && `${step}%`, desc].filter(Boolean).join(" · ");
  const rows = table(page.items, (upgrade) => upgrade.deviceKey, [
    [t("Device"), ({ deviceKey }) => deviceLink(deviceKey)],
    [t("State"), ({ state }) => outcomeBadge(state)],
    [t("Version"), ({ version }) => version],
    [t("Attempts"), ({ attempts }) => attempts],
    [t("Detail"), detail, "quiet"],
    [t("Time"), ({ at }) => at > 0 && timeAgo(at), "end quiet"],
  ]);
  return [rows, pager(page)];
}
