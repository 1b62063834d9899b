// Contacts: the list, and the form for one.

import { path, send } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { action, adminAction, notify } from "../../ui/actions.js";
import { keyIn, openForm } from "../../ui/form.js";
import { live } from "../../ui/live.js";
import { confirmDeletion, getAll, nameField, openNamed } from "../../ui/named.js";
import { card, empty } from "../../ui/parts.js";
import { stepEditor } from "../../ui/steps.js";
import { table } from "../../ui/table.js";
import { scheduleField } from "../schedules/form.js";
import { CHANNELS, testChannels } from "./channels.js";
import { stepList } from "./kinds.js";

export function contactsCard() {
  return card(
    t("Contacts"),
    live(() => getAll("/contacts"), contactTable, 10_000),
    adminAction(t("New contact"), () => openContactForm(), { shape: "plus" }),
  );
}

/** @param {Page<Contact>} page */
function contactTable({ items }) {
  if (!items.length) return empty("send", t("No contacts"), t("A contact is a set of channels that rules share."));
  /** @param {Contact} contact */
  const buttons = ({ name, notify }) => [
    notify.length > 0 && action(t("Test"), () => testChannels(path`/contacts/${name}`)),
    adminAction(t("Edit"), () => openContactForm(name)),
    adminAction(t("Delete"), () => confirmDeletion("/contacts", name)),
  ];
  return table(items, ({ name }) => name, [
    [t("Name"), ({ name }) => h("span.key", {}, name)],
    [t("Channels"), ({ notify }) => stepList(CHANNELS, notify), "long"],
    [t("Paged"), ({ schedule }) => (schedule ? t("during {schedule}", { schedule }) : t("At any time"))],
    [t("Actions"), buttons, "buttons"],
  ]);
}

/** @param {string} [name] */
async function openContactForm(name) {
  /** @type {Opened<Contact | undefined>} */
  const { item: contact, unchanged } = await openNamed("/contacts", name);
  const channels = stepEditor("notify", t("Channels"), CHANNELS, contact?.notify ?? [{ email: "" }]);
  const hint = t("Outside it, the contact is not paged. When it opens, it hears what nobody has acknowledged.");
  openForm({
    title: name ? t("Edit {name}", { name }) : t("New contact"),
    body: [nameField(name), await scheduleField(contact?.schedule, t("At any time"), hint), channels.element],
    verb: t("Save"),
    async submit(entered) {
      const body = { notify: channels.read(), schedule: entered("schedule") || undefined };
      await send("PUT", path`/contacts/${name ?? keyIn(entered, "name")}`, body, unchanged);
      notify(t("Saved"));
    },
  });
}
