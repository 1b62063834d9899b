// Which screen each address shows.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { session } from "../core/session.js";
import { accountsScreen } from "../screens/accounts/index.js";
import { alarmsScreen } from "../screens/alarms/index.js";
import { batchScreen } from "../screens/batches/batch.js";
import { batchesScreen } from "../screens/batches/index.js";
import { deviceScreen } from "../screens/device/index.js";
import { devicesScreen } from "../screens/devices/index.js";
import { campaignScreen } from "../screens/firmware/campaign.js";
import { firmwareScreen } from "../screens/firmware/index.js";
import { incidentsScreen } from "../screens/incidents/index.js";
import { incidentScreen } from "../screens/incidents/page.js";
import { linksScreen } from "../screens/links/index.js";
import { overviewScreen } from "../screens/overview/index.js";
import { productsScreen } from "../screens/products/index.js";
import { reportScreen } from "../screens/report/index.js";
import { rulesScreen } from "../screens/rules/index.js";
import { sceneScreen } from "../screens/rules/scene.js";
import { empty } from "../ui/parts.js";

/** @import { Content } from "../core/dom.js" */

/**
 * @typedef {object} Section
 * @property {string} name Its address is `#/name`, and that of an item `#/name/key`.
 * @property {string} label
 * @property {import("../ui/icons.js").Icon} shape
 * @property {() => Content} screen
 * @property {(key: string) => Content} [item]
 * @property {() => boolean} [isShown] Whether the navigation has it, for one that not everybody may use.
 * @property {string} [under] For one that has no link of its own in the navigation, the one that it belongs to.
 */

/** @type {Section[]} */
export const SECTIONS = [
  { name: "", label: t("Overview"), shape: "overview", screen: overviewScreen },
  { name: "devices", label: t("Devices"), shape: "device", screen: devicesScreen, item: deviceScreen },
  { name: "products", label: t("Products"), shape: "layers", screen: productsScreen },
  { name: "alarms", label: t("Alarms"), shape: "bell", screen: alarmsScreen },
  {
    name: "rules",
    label: t("Rules"),
    shape: "bolt",
    screen: rulesScreen,
    item: sceneScreen,
    isShown: () => !session.hasScope,
  },
  { name: "batches", label: t("Batches"), shape: "send", screen: batchesScreen, item: batchScreen },
  { name: "firmware", label: t("Firmware"), shape: "download", screen: firmwareScreen, item: campaignScreen },
  { name: "availability", label: t("Availability"), shape: "bars", screen: reportScreen },
  { name: "accounts", label: t("Accounts"), shape: "person", screen: accountsScreen, isShown: () => session.isAdmin },
];

/** @type {Section[]} */
const SUBSECTIONS = [
  { name: "links", under: "devices", label: t("Link quality"), shape: "device", screen: linksScreen },
  {
    name: "incidents",
    under: "alarms",
    label: t("Incidents"),
    shape: "bell",
    screen: incidentsScreen,
    item: incidentScreen,
  },
];

/**
 * @param {string} route
 * @returns {{ section?: Section, title: string, content: Content }}
 */
export function screenAt(route) {
  const [, name, segment] = route.split("/");
  const screens = [...SECTIONS, ...SUBSECTIONS].find((section) => section.name === name);
  const section = SECTIONS.find((section) => section.name === (screens?.under ?? name));
  if (screens && !segment) return { section, title: screens.label, content: screens.screen() };
  const key = decoded(segment ?? "");
  if (screens?.item) return { section, title: screens.under ? screens.label : key, content: screens.item(key) };
  return { title: t("Not found"), content: empty("search", t("Not found"), h("a", { href: "#/" }, t("Overview"))) };
}

/**
 * An address typed by hand may hold a `%` that escapes nothing.
 * @param {string} segment
 */
function decoded(segment) {
  try {
    return decodeURIComponent(segment).replace(/^\+(?=\.\.?$)/, "");
  } catch {
    return segment;
  }
}
