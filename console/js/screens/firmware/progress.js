// A campaign's card: how far it has got, why devices failed, and which versions its product runs.

import { get, path, send, unlessMissing } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { number, percent } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { action, adminAction } from "../../ui/actions.js";
import { bar, legend } from "../../ui/bar.js";
import { outcomeBadge, outcomeParts } from "../../ui/outcome.js";
import { aside, totals } from "../../ui/parts.js";
import { openCampaignForm, openRollbackForm } from "./form.js";

const VERSIONS_SHOWN = 6;

export const UPGRADE_STATES = ["succeeded", "failed", "retrying", "upgrading", "offered", "pending"];

/** @type {Record<string, string>} */
export const FAILURES = {
  upgrade: t("The upgrade failed"),
  download: t("The download failed"),
  check: t("The check failed"),
  flash: t("Flashing failed"),
  timeout: t("No answer in time"),
  reverted: t("It went back to another version"),
  other: t("Another cause"),
};

/** @param {CampaignProgress} campaign */
export function haltCause({ failedAttempts: n, firstWaveLeft }) {
  return firstWaveLeft
    ? t("The first wave did not succeed: {n} attempt failed.|The first wave did not succeed: {n} attempts failed.", {
        n,
      })
    : t("Too many devices failed: {n} attempt in all.|Too many devices failed: {n} attempts in all.", { n });
}

/** @param {CampaignProgress} campaign */
function idleReason({ idle, module, firstWaveLeft, supersededBy }) {
  /** @type {Record<string, string>} */
  const reasons = {
    noDevices: t("It selects no device."),
    noVersions: t("No device of the product has reported a version of the module {module}.", { module }),
    superseded: t("The campaign {name} has precedence.", { name: supersededBy ?? "" }),
    higherVersion: t("Devices run a higher version, and this campaign does not downgrade."),
    upToDate: t("No selected device is known to be outdated."),
    noAttempts: t("The outdated devices have no attempts left. A corrected file gives them new ones."),
    offline: t("The outdated devices are offline."),
    firstWave: t("It waits for the first wave, in which {n} more must succeed.", { n: firstWaveLeft ?? 0 }),
  };
  return `${t("No offers now.")} ${reasons[idle ?? ""] ?? ""}`;
}

/** @param {CampaignProgress} progress */
export async function withSpread(progress) {
  const { productKey, module } = progress;
  /** @type {Spread | undefined} */
  const spread = await get(path`/products/${productKey}/versions`, { module }).catch(unlessMissing);
  return { ...progress, spread };
}

/**
 * @param {Awaited<ReturnType<typeof withSpread>>} campaign
 * @param {import("../../core/dom.js").Content} title
 */
export function campaignCard(campaign, title) {
  const { name, productKey, module, version, state, total, statistics, failures } = campaign;
  const route = path`/ota-campaigns/${name}`;
  const parts = outcomeParts(UPGRADE_STATES, statistics);
  const causes = Object.entries(failures).map(([cause, n]) => `${FAILURES[cause] ?? cause}: ${number(n)}`);
  const actions = [
    outcomeBadge(state),
    state === "active"
      ? action(t("Pause"), () => send("POST", `${route}/pause`))
      : action(t("Resume"), () => send("POST", `${route}/resume`)),
    adminAction(t("Edit"), () => openCampaignForm(name)),
    Boolean(statistics.succeeded) && adminAction(t("Roll back"), () => openRollbackForm(campaign)),
  ];
  const progress = h(
    "div.padded",
    {},
    totals([
      [t("Upgraded"), total ? percent((statistics.succeeded ?? 0) / total) : "–"],
      [t("Devices"), number(total)],
      [t("Failing"), number(campaign.failing)],
      [t("Version"), version],
      [t("Product"), module === "default" ? productKey : `${productKey} · ${module}`],
    ]),
    bar(parts),
    legend(parts),
    state === "halted" && h("p.refusal", {}, haltCause(campaign)),
    campaign.idle && h("p", {}, idleReason(campaign)),
    causes.length > 0 && aside(causes.join(" · ")),
  );
  return h(
    "section.card",
    { "data-key": name, "aria-label": name },
    h("header", {}, h("h2", {}, title), h("div.actions", {}, actions)),
    h("div.columns", {}, progress, campaign.spread && versions(campaign.spread, version)),
  );
}

/**
 * @param {Spread} spread
 * @param {string} target
 */
function versions({ devices, modules: [module] }, target) {
  const all = module?.versions ?? [];
  const shown = all.filter(({ version }, place) => place < VERSIONS_SHOWN || version === target);
  const unknown = module?.unknown ?? devices;
  const other = devices - unknown - shown.reduce((sum, version) => sum + version.devices, 0);
  /**
   * @param {import("../../core/dom.js").Content} label
   * @param {number} count
   * @param {string} tone
   */
  const row = (label, count, tone) =>
    count > 0 &&
    h(
      "li",
      {},
      h("span", {}, label),
      h("div", {}, h(`i.${tone}`, { style: `width: ${(100 * count) / devices}%` })),
      h("b", {}, number(count)),
    );
  const rows = shown.map(({ version, devices }) =>
    version === target
      ? row([version, " ", h("span.tag", {}, t("target"))], devices, "good")
      : row(version, devices, "busy"),
  );
  return h(
    "div.padded",
    {},
    aside(t("Spread of versions")),
    h(
      "ul.spread",
      { "aria-label": t("Spread of versions") },
      rows,
      row(t("Others"), other, "idle"),
      row(t("Not known"), unknown, "idle"),
    ),
  );
}
