// The form for a campaign. Settings that it has no field for stay as they are.

import { create, path, send } from "../../core/api.js";
import { t } from "../../core/i18n.js";
import { notify } from "../../ui/actions.js";
import { field, input, listed, openForm } from "../../ui/form.js";
import { productInput } from "../../ui/products.js";

/** @param {Campaign} [campaign] */
export function openCampaignForm(campaign) {
  /**
   * @param {Exclude<keyof Campaign, "tags">} name
   * @param {import("../../core/dom.js").Attributes} attributes
   */
  const entry = (name, attributes = {}) =>
    input(name, { required: true, ...attributes, value: campaign?.[name] ?? attributes.value });
  const amount = { type: "number", min: 0, step: "any" };
  openForm({
    title: campaign ? t("Edit {name}", { name: campaign.name }) : t("New campaign"),
    body: [
      field(t("Name"), entry("name", { readonly: Boolean(campaign) })),
      field(t("Version"), entry("version")),
      field(t("Product"), productInput("productKey", { required: true, value: campaign?.productKey })),
      field(t("Tags"), input("tags", { value: campaign?.tags?.join(", "), placeholder: t("Any") })),
      field(t("Address of the file"), entry("url", { placeholder: "https://" }), { wide: true }),
      field(t("Size in bytes"), entry("size", amount)),
      field(t("Module"), entry("module", { value: "default" })),
      field(t("Checksum"), entry("sign")),
      field(t("Checksum method"), entry("signMethod", { value: "SHA256" })),
      field(t("Offers a second"), entry("rate", { ...amount, value: 100 })),
      field(t("Halt above"), entry("abortAbove", { ...amount, required: false }), {
        hint: t("Failing devices, such as 20, or their share, such as 0.1."),
      }),
    ],
    verb: campaign ? t("Save") : t("Start"),
    async submit(entered) {
      const texts = ["version", "productKey", "url", "module", "sign", "signMethod"].map((name) => [
        name,
        entered(name),
      ]);
      const numbers = ["size", "rate", "abortAbove"].map((name) => [
        name,
        entered(name) ? Number(entered(name)) : null,
      ]);
      const tags = listed(entered("tags"), campaign?.tags);
      // Left out, `paused` stays as it is now, which may not be as it was when the form opened.
      const body = { ...campaign, ...Object.fromEntries([...texts, ...numbers]), tags, paused: undefined };
      const route = path`/ota-campaigns/${campaign?.name ?? entered("name")}`;
      await (campaign ? send("PUT", route, body) : create(route, body));
      notify(t("Saved"));
    },
  });
}
