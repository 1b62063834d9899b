// A field for a product's key, which suggests the fleet's products and also takes a new one.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { input } from "./form.js";

const suggestions = h("datalist", { id: "products" });

/**
 * @param {string} name
 * @param {import("../core/dom.js").Attributes} attributes
 */
export function productInput(name, attributes = {}) {
  document.body.append(suggestions);
  get("/products", { pageSize: 1000 }).then(
    (/** @type {Page<Product>} */ { items }) =>
      suggestions.replaceChildren(...items.map(({ productKey }) => h("option", { value: productKey }))),
    () => suggestions.replaceChildren(),
  );
  return input(name, { list: suggestions.id, ...attributes });
}
