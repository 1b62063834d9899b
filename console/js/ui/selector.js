// Which devices a rule, a scene, a silence, a campaign or a command is about, and how many those are.

import { get } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { selectorQuery, selectsAll } from "../core/selector.js";
import { messageOf } from "./actions.js";
import { field, input, select } from "./form.js";
import { caution, tags } from "./parts.js";
import { attributeEditor, tagEditor } from "./rows.js";
import { STATUS, statusOptions } from "./status.js";
import { productInput, suggestingInput } from "./suggestions.js";

/** @import { Entered } from "./form.js" */

const KEYS_NAMED = 3;
const TYPING_PAUSE = 150;

/** @param {Selector & { deviceKeys?: string[] }} selector */
export function describeSelector(selector) {
  const { productKey, status, enabled, gateway, keyword, q, attributes = {}, deviceKeys = [] } = selector;
  const more = deviceKeys.length - KEYS_NAMED;
  const keys = deviceKeys.slice(0, KEYS_NAMED).join(", ") + (more > 0 ? ` ${t("and {n} more", { n: more })}` : "");
  const conditions = [
    ...(selector.tags ?? []),
    ...Object.entries(attributes).map(([name, value]) => (value ? `${name}=${value}` : t("no {name}", { name }))),
    status && STATUS[/** @type {Status} */ (status)]?.label,
    enabled !== undefined && (enabled ? t("Enabled") : t("Disabled")),
    gateway && t("behind {name}", { name: gateway }),
    ...[keyword, q].map((text) => text && t("contains {text}", { text })),
  ].flatMap((condition) => condition || []);
  const words = [productKey, keys].filter(Boolean).join(": ");
  return h("span", {}, words || (!conditions.length && t("Every device")), " ", tags(conditions));
}

/**
 * The fields of a selector. Call `count` whenever the form changes.
 * @param {Selector} given
 * @param {{ withStatus?: boolean, needsProduct?: boolean, isScope?: boolean }} options Without `withStatus`, the status is that of a
 *   trigger, which devices may enter later, so it has no field and is not counted.
 */
export function selectorEditor(given = {}, { withStatus, needsProduct, isScope } = {}) {
  const any = t("Any");
  const [tagList, attributes] = [
    tagEditor(given.tags),
    attributeEditor(given.attributes, t("An empty value selects the devices that lack it.")),
  ];
  const product = { value: given.productKey, placeholder: needsProduct ? undefined : any, required: needsProduct };
  /** @type {[string, string][]} */
  const states = [
    ["", any],
    ["true", t("Enabled")],
    ["false", t("Disabled")],
  ];
  const matches = h("output.wide");
  const element = h(
    "div.fields.wide",
    {},
    field(t("Product"), productInput("productKey", product)),
    !isScope && field(t("Key, name or alias contains"), input("q", { value: given.q, placeholder: any })),
    tagList.element,
    field(t("Gateway"), suggestingInput("gateway", "gateway", { value: given.gateway, placeholder: any })),
    withStatus && field(t("Status"), select("status", statusOptions(any), given.status)),
    given.enabled !== undefined && field(t("State"), select("enabled", states, String(given.enabled))),
    given.keyword && field(t("Key contains"), input("keyword", { value: given.keyword })),
    attributes.element,
    matches,
  );

  /**
   * @param {Entered} entered
   * @returns {Selector}
   */
  function read(entered) {
    /** @param {"productKey" | "q" | "keyword" | "gateway"} name */
    const text = (name) => (entered(name) === given[name]?.trim() ? given[name] : entered(name) || undefined);
    return {
      productKey: text("productKey"),
      q: text("q"),
      keyword: text("keyword"),
      gateway: text("gateway"),
      status: withStatus ? entered("status") || undefined : given.status,
      enabled: entered("enabled") ? entered("enabled") === "true" : undefined,
      tags: tagList.read(),
      attributes: attributes.read(),
    };
  }

  let [latest, pause] = [0, 0];
  /** @param {Entered} entered */
  function count(entered) {
    const question = ++latest;
    const ask = async () =>
      get("/stats", selectorQuery({ ...read(entered), ...(!withStatus && { status: undefined }) }));
    clearTimeout(pause);
    // Without the product that it needs, the count would be that of the whole fleet.
    if (needsProduct && !entered("productKey")) return update(matches);
    pause = setTimeout(async () => {
      const content = await ask().then(describeCount, (error) => caution(messageOf(error)));
      if (question === latest) update(matches, content);
    }, TYPING_PAUSE);
  }

  /** @param {Entered} entered */
  const isEmpty = (entered) => !attributes.rows().length && selectsAll(read(entered));
  return { element, matches, read, count, isEmpty };
}

/** @param {Stats} stats */
function describeCount({ total, fleetTotal }) {
  if (!total) return caution(t("This selects no device."));
  if (total === fleetTotal)
    return caution(
      t("This selects the whole fleet, {n} device.|This selects the whole fleet, {n} devices.", { n: total }),
    );
  return t("This selects {n} of {total} devices.", { n: total, total: fleetTotal });
}

/**
 * Shows a box that must be ticked before the form can be sent, or hides it.
 * @param {HTMLElement} box
 * @param {boolean} needed
 */
export function requireConsent(box, needed) {
  box.hidden = !needed;
  box.querySelector("input")?.toggleAttribute("required", needed);
}
