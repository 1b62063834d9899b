// Builds elements and updates them in place. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Content */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

const SVG_TAGS = new Set(["svg", "path", "rect"]);

/** @type {WeakMap<Node, Record<string, unknown>>} */
const handlers = new WeakMap();

/**
 * Makes an element, as in `h("a.quiet", { href }, "text")`. An attribute that is false or absent is left out, a
 * function handles the event that it is named after, and `data-key` identifies an item of a list to `update`.
 * @param {string} selector A tag, and any classes after dots.
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export function h(selector, attributes = {}, ...content) {
  const [tag = "", ...classes] = selector.split(".");
  const element = /** @type {HTMLElement} */ (
    SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag)
  );
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") handlers.set(element, { ...handlers.get(element), [name]: value });
    else if (value === false || value === null || value === undefined) continue;
    // The Content-Security-Policy forbids the attribute, and allows the object.
    else if (name === "style") element.style.cssText = String(value);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(content));
  Object.assign(element, handlers.get(element));
  return element;
}

/**
 * Gives `parent` this content with the fewest changes, which keeps focus, selected text and scroll positions.
 * @param {Element} parent
 * @param {Content[]} content
 */
export function update(parent, ...content) {
  updateChildren(parent, nodes(content));
}

/** @param {Content[]} content */
function nodes(content) {
  const shown = content.flat(3).filter((leaf) => leaf || leaf === 0);
  return shown.map((leaf) => (leaf instanceof Node ? leaf : new Text(String(leaf))));
}

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function updateChildren(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const children = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    if (old instanceof Element) updateElement(/** @type {HTMLElement} */ (old), /** @type {HTMLElement} */ (node));
    else if (old && old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    return old ?? node;
  });
  // Removing first spares the others a move, which would take the focus from them.
  for (const node of [...spare.values()].flat()) node.remove();
  children.forEach((node, place) => {
    const occupant = parent.childNodes[place] ?? null;
    if (occupant !== node) parent.insertBefore(node, occupant);
  });
}

/**
 * @param {HTMLElement} old
 * @param {HTMLElement} wanted
 */
function updateElement(old, wanted) {
  for (const name of old.getAttributeNames()) {
    // Whether a `details` is open is the reader's choice.
    if (!wanted.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  const dropped = Object.keys(handlers.get(old) ?? {}).map((name) => [name, null]);
  handlers.set(old, handlers.get(wanted) ?? {});
  Object.assign(old, Object.fromEntries(dropped), handlers.get(old));
  updateChildren(old, [...wanted.childNodes]);
}
