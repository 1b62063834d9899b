// Which devices a rule, a scene, a silence or a campaign is about.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { field, input, listed } from "./form.js";
import { tags } from "./parts.js";
import { productInput } from "./products.js";

const KEYS_NAMED = 3;

/** @param {Scope & { deviceKeys?: string[] }} scope */
export function scopeOf({ productKey, tags: names = [], deviceKeys = [] }) {
  const more = deviceKeys.length - KEYS_NAMED;
  const keys = deviceKeys.slice(0, KEYS_NAMED).join(", ") + (more > 0 ? ` ${t("and {n} more", { n: more })}` : "");
  const words = [productKey, keys].filter(Boolean).join(": ");
  return h("span", {}, words || (!names.length && t("Every device")), " ", tags(names));
}

/** @param {Scope} [scope] */
export const scopeFields = (scope) => [
  field(t("Product"), productInput("product", { value: scope?.productKey, placeholder: t("Any") })),
  field(t("Tags"), input("tags", { value: scope?.tags?.join(", "), placeholder: t("Any") })),
];

/**
 * @param {import("./form.js").Entered} entered
 * @param {Scope} [shown]
 * @returns {Scope}
 */
export const enteredScope = (entered, shown) => ({
  productKey: entered("product") || undefined,
  tags: entered("tags") ? listed(entered("tags"), shown?.tags) : undefined,
});
