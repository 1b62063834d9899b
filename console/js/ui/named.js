// What rules, scenes, contacts, schedules, campaigns and accounts share: each is kept in a collection under a name.

import { IF_NEW, get, openForEdit, path, send } from "../core/api.js";
import { t } from "../core/i18n.js";
import { notify } from "./actions.js";
import { confirm, field, input } from "./form.js";

/**
 * For a collection that is short enough to need no pages.
 * @param {string} collection
 */
export const getAll = (collection) => get(collection, { pageSize: 1000 });

/**
 * Reads an item again for its form, since the list that named it may be seconds old.
 * @param {string} collection
 * @param {string} [name] Absent for a new one.
 */
export const openNamed = async (collection, name) =>
  name ? openForEdit(collection + path`/${name}`) : { item: undefined, unchanged: IF_NEW };

/** @param {string} [name] Absent for a new one. Only then can it be typed. */
export const nameField = (name) =>
  field(t("Name"), input("name", { value: name, required: true, readonly: Boolean(name) }));

/**
 * @param {string} collection
 * @param {string} name
 * @param {string} consequence Besides the loss of the item.
 */
export function confirmDeletion(collection, name, consequence = "") {
  confirm(
    t("Delete {name}?", { name }),
    `${consequence} ${t("This cannot be undone.")}`.trim(),
    t("Delete"),
    async () => {
      await send("DELETE", collection + path`/${name}`);
      notify(t("Deleted"));
    },
  );
}
