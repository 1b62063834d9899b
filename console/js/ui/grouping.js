// The choice of what a list is counted by: an attribute, or a field such as the product. It is `by` in the address.

import { address, setQuery } from "../core/address.js";
import { get } from "../core/api.js";
import { select } from "./form.js";

/** @typedef {{ by: string, attributes: string[] }} Grouping */

/**
 * Until the reader chooses, it is the attribute `site`, if any device has that.
 * @param {(attributes: string[]) => string} otherwise
 * @returns {Promise<Grouping>}
 */
export async function loadGrouping(otherwise) {
  /** @type {Values} */
  const { items } = await get("/values", { of: "attribute" });
  const attributes = items.map(({ value }) => value);
  return { by: address().query.by ?? (attributes.includes("site") ? "site" : otherwise(attributes)), attributes };
}

/**
 * @param {string} label
 * @param {Grouping} grouping
 * @param {Record<string, string>} fields The choices that are not attributes, with their labels.
 */
export function groupingChoice(label, { by, attributes }, fields) {
  const choices = new Map([...attributes, by].map((name) => [name, name]));
  for (const [name, text] of Object.entries(fields)) choices.set(name, text);
  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = ({ target }) => setQuery({ by: target.value });
  return select("by", [...choices], by, { "aria-label": label, onchange });
}
