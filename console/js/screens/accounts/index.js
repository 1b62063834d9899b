// Users, API keys and the audit trail.

import { path, send } from "../../core/api.js";
import { now } from "../../core/clock.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { action, notify } from "../../ui/actions.js";
import { confirm } from "../../ui/form.js";
import { live } from "../../ui/live.js";
import { confirmDeletion, getAll } from "../../ui/named.js";
import { aside, badge, card, empty, heading, timeOf } from "../../ui/parts.js";
import { describeSelector } from "../../ui/selector.js";
import { table } from "../../ui/table.js";
import { auditCard } from "./audit.js";
import { ROLES, openKeyForm, openUserForm } from "./forms.js";

export function accountsScreen() {
  return [
    heading(t("Accounts")),
    card(
      t("Users"),
      live(() => getAll("/users"), userTable, 10_000),
      action(t("New user"), () => openUserForm(), { shape: "plus" }),
    ),
    card(
      t("API keys"),
      live(() => getAll("/api-keys"), keyTable, 10_000),
      action(t("New key"), openKeyForm, { shape: "plus" }),
    ),
    auditCard(),
  ];
}

/** @type {[string, (account: Account) => import("../../core/dom.js").Content][]} */
const SHARED_COLUMNS = [
  [t("Name"), ({ name }) => h("span.key", {}, name)],
  [t("Role"), ({ role }) => ROLES[role]],
  [t("Scope"), ({ scope }) => describeSelector(scope ?? {})],
];

/** @param {Page<Account>} page */
function userTable({ items }) {
  if (!items.length) return empty("person", t("No users"), t("A user signs in to the console by name and password."));
  /** @param {Account} user */
  const buttons = ({ name }) => [
    action(t("Edit"), () => openUserForm(name)),
    action(t("Delete"), () => confirmDeletion("/users", name)),
  ];
  return table(items, ({ name }) => name, [
    ...SHARED_COLUMNS,
    [t("Signs in"), ({ password }) => (password ? t("With a password") : aside(t("Only through a proxy")))],
    [t("Actions"), buttons, "buttons"],
  ]);
}

/** @param {Page<Account>} page */
function keyTable({ items }) {
  if (!items.length)
    return empty("bolt", t("No API keys"), t("A key lets a program use the API, with a role and a scope."));
  /** @param {Account} key */
  const expiry = ({ expiresAt }) => {
    if (!expiresAt) return t("Never");
    return expiresAt > now() ? timeOf(expiresAt) : badge({ tone: "idle", shape: "clock", label: t("Expired") });
  };
  return table(items, ({ name }) => name, [
    ...SHARED_COLUMNS,
    [t("Expires"), expiry],
    [t("Actions"), ({ name }) => action(t("Revoke"), () => confirmRevocation(name)), "buttons"],
  ]);
}

/** @param {string} name */
function confirmRevocation(name) {
  confirm(t("Revoke {name}?", { name }), t("Whatever uses it is refused at once."), t("Revoke"), async () => {
    await send("DELETE", path`/api-keys/${name}`);
    notify(t("Revoked"));
  });
}
