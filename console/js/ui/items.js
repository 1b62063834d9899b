// A list in a form whose items are added and removed with buttons, and read back in the order that they are shown in.

import { h } from "../core/dom.js";
import { icon } from "./icons.js";

/** @param {string} removal The label of the button that removes an item. */
export function itemList(removal) {
  /** @type {Map<Element, (name: string) => object>} */
  const readers = new Map();
  const element = h("ol");
  /** @param {{ currentTarget: Element }} event */
  const onclick = ({ currentTarget }) => currentTarget.closest("li")?.remove();
  return {
    element,
    removeButton: () => h("button.button", { type: "button", "aria-label": removal, onclick }, icon("close")),
    /**
     * @param {HTMLElement} item
     * @param {(name: string) => object} read It is given the item's name in the API, such as `notify[1]`.
     */
    add(item, read) {
      readers.set(item, read);
      element.append(item);
    },
    /** @param {string} name The list's, in the API. */
    read: (name) => [...element.children].flatMap((item, index) => readers.get(item)?.(`${name}[${index}]`) ?? []),
  };
}

/**
 * @param {string} label
 * @param {() => HTMLElement} add Gives the field that takes the focus.
 */
export const addButton = (label, add) =>
  h("button.button", { type: "button", onclick: () => add().focus() }, icon("plus"), label);
