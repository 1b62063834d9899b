// A link that saves an answer of the API as a file.

import { download, queryString } from "../core/api.js";
import { h } from "../core/dom.js";
import { messageOf, notify } from "./actions.js";
import { icon } from "./icons.js";

/** The browser has begun to save the file long before this. */
const KEPT_FOR = 60_000;

/**
 * @param {string} label
 * @param {string} route
 * @param {() => import("../core/api.js").Query} query
 * @param {string} fileName
 */
export function downloadLink(label, route, query, fileName) {
  /** @param {MouseEvent} event A plain link could not carry a token. */
  async function onclick(event) {
    event.preventDefault();
    if (link.ariaBusy) return;
    link.ariaBusy = "true";
    try {
      const href = URL.createObjectURL(await download(route, query()));
      h("a", { href, download: fileName }).click();
      setTimeout(() => URL.revokeObjectURL(href), KEPT_FOR);
    } catch (error) {
      notify(messageOf(error), "bad");
    }
    link.ariaBusy = null;
  }
  const link = h("a.button", { href: `api/v1${route}${queryString(query())}`, onclick }, icon("download"), label);
  return link;
}
