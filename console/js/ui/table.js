// Tables, and the buttons that turn their pages. On a phone a row becomes a block, with a label on each cell.

import { address, setQuery } from "../core/address.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { icon } from "./icons.js";

/** @import { Content } from "../core/dom.js" */

const PAGE_SIZE = 50;

/**
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string} keyOf
 * @param {([label: string, cell: (row: T) => Content, style?: string] | false)[]} wanted
 */
export function table(rows, keyOf, wanted) {
  const columns = wanted.filter((column) => column !== false);
  const head = columns.map(([label, , style]) => h("th", { scope: "col", class: style }, h("span", {}, label)));
  /** @param {T} row */
  const cells = (row) =>
    columns.map(([label, cell, style]) => h("td", { "data-label": label, class: style }, cell(row)));
  const body = rows.map((row) => h("tr", { "data-key": keyOf(row) }, cells(row)));
  return h("div.table", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/**
 * Loads the page that the address names, or the last one if the list has become shorter than that.
 * @template T
 * @param {(paging: { page: number, pageSize: number }) => Promise<Page<T>>} load
 * @param {string} name The page's name in the address. It ends in `page`, and differs for each list of a screen.
 */
export async function loadPage(load, pageSize = PAGE_SIZE, name = "page") {
  const page = Math.max(1, parseInt(address().query[name] ?? "") || 1);
  const answer = await load({ page, pageSize });
  return page > lastPage(answer) ? load({ page: lastPage(answer), pageSize }) : answer;
}

/** @param {Page<unknown>} page */
const lastPage = ({ total, pageSize }) => Math.max(1, Math.ceil(total / pageSize));

/**
 * @param {Page<unknown>} shown
 * @param {string} name As given to `loadPage`.
 */
export function pager(shown, name = "page") {
  const { page, pageSize, total } = shown;
  const last = lastPage(shown);
  /**
   * A disabled button would lose the focus, so these only say that they are.
   * @param {string} label
   * @param {number} to
   * @param {Content} content
   */
  const turn = (label, to, content) => {
    const possible = to !== page && to >= 1 && to <= last;
    /** @param {{ currentTarget: Element }} event */
    const onclick = ({ currentTarget }) => {
      if (!possible) return;
      setQuery({ [name]: to > 1 ? to : null });
      // The new page is read from its first row.
      const list = currentTarget.closest(".card, .live");
      if (list && list.getBoundingClientRect().top < 0) list.scrollIntoView();
    };
    return h(
      "button.button",
      { "aria-label": label, title: label, "aria-disabled": String(!possible), onclick },
      content,
    );
  };
  const range = { from: (page - 1) * pageSize + 1, to: Math.min(page * pageSize, total), total };
  return (
    last > 1 &&
    h(
      "nav.pager",
      { "aria-label": t("Pages") },
      h("span", {}, t("{from}–{to} of {total}", range)),
      turn(t("First page"), 1, [icon("left"), icon("left")]),
      turn(t("Previous page"), page - 1, icon("left")),
      turn(t("Next page"), page + 1, icon("right")),
      turn(t("Last page"), last, [icon("right"), icon("right")]),
    )
  );
}
