// The fleet by one attribute, with the group that has the smallest share online first.

import { address, devicesAddress, setQuery } from "../../core/address.js";
import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { bar } from "../../ui/bar.js";
import { groupingChoice, loadGrouping } from "../../ui/grouping.js";
import { live } from "../../ui/live.js";
import { aside, card } from "../../ui/parts.js";
import { statusParts } from "../../ui/status.js";

const FEW = 6;
const MANY = 500;
const FIELDS = { product: t("Product"), gateway: t("Gateway") };

export const groupsCard = () => live(load, render, 3000);

async function load() {
  const grouping = await loadGrouping(([first = "product"]) => first);
  /** @type {Stats} */
  const stats = await get("/stats", { by: grouping.by, limit: address().query.groups ? MANY : FEW });
  return { grouping, stats };
}

/** @param {Awaited<ReturnType<typeof load>>} loaded */
function render({ grouping, stats: { groups = [], groupCount = 0 } }) {
  const { by } = grouping;
  const isField = Object.hasOwn(FIELDS, by);
  /** @param {string | null} value */
  const link = (value) => {
    const href = devicesAddress({ [isField ? by : `attr.${by}`]: value ?? "" });
    return value === null && isField ? h("span", {}, t("(none)")) : h("a.key", { href }, value ?? t("(none)"));
  };
  const rows = groups.map(({ value, ...counts }) =>
    h(
      "li",
      { "data-key": `=${value ?? ""}` },
      link(value),
      aside(t("{online} of {total} online", counts)),
      bar(statusParts(counts)),
    ),
  );
  const more = t("and {n} more", { n: groupCount - groups.length });
  const showMore = address().query.groups
    ? aside(more)
    : h("button.link", { onclick: () => setQuery({ groups: "all" }) }, more);
  const list = h("ul.rows", {}, rows, groupCount > groups.length && h("li", {}, showMore));
  return card(t("Worst groups"), list, groupingChoice(t("Group by"), grouping, FIELDS));
}
