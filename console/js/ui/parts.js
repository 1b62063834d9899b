// The small pieces that screens are laid out with.

import { address, deviceAddress, setQuery } from "../core/address.js";
import { h, update } from "../core/dom.js";
import { ago, fullTime, moment } from "../core/format.js";
import { t } from "../core/i18n.js";
import { lastAddress } from "../core/places.js";
import { icon } from "./icons.js";

/** @import { Content } from "../core/dom.js" */
/** @import { Icon } from "./icons.js" */
/** @typedef {"good" | "bad" | "warn" | "busy" | "idle"} Tone */
/** @typedef {{ tone: Tone, shape: Icon, label: string }} Look */

/**
 * @param {string} title
 * @param {{ parent?: [label: string, href: string], note?: Content, actions?: Content }} extras
 */
export function heading(title, { parent, note, actions } = {}) {
  return h(
    "header.heading",
    {},
    h(
      "div",
      {},
      parent && h("a.back", { href: lastAddress(parent[1]) }, icon("left"), parent[0]),
      h("h1", { tabindex: -1 }, title),
      note && h("div.note", {}, note),
    ),
    h("div.actions", {}, actions),
  );
}

/**
 * @param {string} title
 * @param {Content} body
 * @param {Content} [actions]
 */
export function card(title, body, actions) {
  return h("section.card", { "aria-label": title }, h("header", {}, h("h2", {}, title), actions), body);
}

/**
 * @param {Icon} shape
 * @param {string} title
 * @param {Content} [advice]
 */
export function empty(shape, title, advice) {
  return h("div.empty", {}, icon(shape), h("strong", {}, title), advice && h("div", {}, advice));
}

/**
 * Leaves out the facts that have no value.
 * @param {[label: string, value: Content][]} entries
 */
export function facts(entries) {
  const known = entries.filter(([, value]) => value);
  return h("dl.facts", {}, known.map(term));
}

/**
 * A few figures side by side.
 * @param {[label: string, value: Content][]} entries
 */
export const totals = (entries) => h("dl.totals", {}, entries.map(term));

/** @param {[label: string, value: Content]} entry */
const term = ([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value));

/** @param {Look} look */
export const badge = ({ tone, shape, label }) => h(`span.badge.${tone}`, {}, icon(shape), label);

/** @param {string[]} names */
export const tags = (names) => names.length > 0 && h("span.tags", {}, ...names.map((name) => h("span.tag", {}, name)));

/** @param {Record<string, string>} attributes */
export const attributeTags = (attributes) =>
  tags(Object.entries(attributes).map(([name, value]) => `${name}=${value}`));

/** @param {string} key */
export const deviceLink = (key) => h("a.key", { href: deviceAddress(key) }, key);

/** @param {Device} device */
export const namedDeviceLink = ({ deviceKey, name }) => [deviceLink(deviceKey), name && aside(name)];

/** @param {Device} device */
export const lastHeard = ({ lastSeen }) => (lastSeen ? timeAgo(lastSeen) : t("never"));

/** @param {string} text */
export const caution = (text) => h("span.caution", {}, icon("warning"), text);

/** @param {Content[]} content */
export const aside = (...content) => h("small.aside", {}, ...content);

/**
 * @param {number} at
 * @param {string} text
 */
const time = (at, text) => h("time", { datetime: new Date(at).toISOString(), title: fullTime(at) }, text);

/** @param {number} at */
export const timeAgo = (at) => time(at, ago(at));

/** @param {number} at */
export const timeOf = (at) => time(at, moment(at));

/**
 * A row of buttons that set one value in the address. The first is chosen while the address has none.
 * @param {string} name
 * @param {string} label
 * @param {[value: string, label: string][]} options
 */
export function queryChoices(name, label, options) {
  const group = h("div.choices", { role: "group", "aria-label": label });
  function draw() {
    const chosen = address().query[name] ?? options[0]?.[0];
    const buttons = options.map(([value, text], place) => {
      const onclick = () => {
        setQuery({ [name]: place ? value : null });
        draw();
      };
      return h("button", { type: "button", "aria-pressed": String(value === chosen), onclick }, text);
    });
    update(group, buttons);
  }
  draw();
  return group;
}
