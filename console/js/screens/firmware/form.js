// The forms for a campaign and for its rollback. Settings that they have no field for stay as they are.

import { path, send } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { explain } from "../../core/refusals.js";
import { notify } from "../../ui/actions.js";
import { field, input, keyIn, openForm } from "../../ui/form.js";
import { nameField, openNamed } from "../../ui/named.js";
import { selectorEditor } from "../../ui/selector.js";

/** @import { Entered } from "../../ui/form.js" */

/** @type {Partial<Campaign>} */
const NEW_CAMPAIGN = { module: "default", rate: 100, firstWave: 3 };
const AMOUNT = { type: "number", min: 0, step: "any" };

/** @param {Partial<Campaign>} file */
const fileFields = ({ url, size, sign, signMethod = "SHA256" }) => [
  field(t("Address of the file"), input("url", { value: url, required: true, placeholder: "https://" }), {
    wide: true,
  }),
  field(t("Size in bytes"), input("size", { ...AMOUNT, value: size, required: true })),
  field(t("Checksum method"), input("signMethod", { value: signMethod, required: true })),
  field(t("Checksum"), input("sign", { value: sign, required: true }), { wide: true }),
];

/** @param {Entered} entered */
const enteredFile = (entered) => ({
  version: entered("version"),
  url: entered("url"),
  size: Number(entered("size")),
  sign: entered("sign"),
  signMethod: entered("signMethod"),
});

/** @param {string} [name] Absent for a new campaign. */
export async function openCampaignForm(name) {
  /** @type {Opened<Partial<Campaign> | undefined>} */
  const { item, unchanged } = await openNamed("/ota-campaigns", name);
  const campaign = item ?? NEW_CAMPAIGN;
  const selector = selectorEditor(campaign, { needsProduct: true });
  /** @param {"rate" | "abortAbove" | "firstWave"} name */
  const amount = (name) => input(name, { ...AMOUNT, value: campaign[name]?.valueOf(), required: name === "rate" });
  let warnedOf = "";
  openForm({
    title: name ? t("Edit {name}", { name }) : t("New campaign"),
    body: [
      nameField(name),
      field(t("Version"), input("version", { value: campaign.version, required: true })),
      fileFields(campaign),
      field(t("Module"), input("module", { value: campaign.module, required: true })),
      field(t("Offers a second"), amount("rate")),
      field(t("First wave"), amount("firstWave"), {
        hint: t("This many devices must succeed before the rest get it. Empty offers it to all at once."),
      }),
      field(t("Halt above"), amount("abortAbove"), {
        hint: t("Failing devices, such as 20, or their share, such as 0.1."),
      }),
      selector.element,
    ],
    verb: name ? t("Save") : t("Start"),
    changed: selector.count,
    async submit(entered) {
      const numbers = ["rate", "abortAbove", "firstWave"].map((name) => [
        name,
        entered(name) ? Number(entered(name)) : null,
      ]);
      const settings = { ...enteredFile(entered), ...Object.fromEntries(numbers), module: entered("module") };
      const body = { ...campaign, ...selector.read(entered), ...settings };
      const route = path`/ota-campaigns/${name ?? keyIn(entered, "name")}`;
      /** @type {{ warnings?: string[] }} */
      const { warnings = [] } = await send("PUT", `${route}?dryRun=true`, body, unchanged);
      const warning = explain(warnings.join("\n"));
      if (warnings.length && warning !== warnedOf) {
        warnedOf = warning;
        throw new Error(
          t("Not saved yet: {warning}. Press Save again to go ahead.", { warning: warning.replaceAll("\n", "; ") }),
        );
      }
      await send("PUT", route, body, unchanged);
      notify(t("Saved"));
    },
  });
}

/** @param {CampaignProgress} campaign */
export function openRollbackForm({ name, version }) {
  const effect = t("This pauses the campaign, and offers the earlier firmware to its devices that run {version}.", {
    version,
  });
  openForm({
    title: t("Roll back {name}", { name }),
    body: [
      h("p.wide", {}, effect),
      field(t("Earlier version"), input("version", { required: true }), { wide: true }),
      fileFields({}),
    ],
    verb: t("Roll back"),
    dangerous: true,
    async submit(entered) {
      /** @type {CampaignProgress} */
      const rollback = await send("POST", path`/ota-campaigns/${name}/rollback`, enteredFile(entered));
      location.hash = path`#/firmware/${rollback.name}`;
    },
  });
}
