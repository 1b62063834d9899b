// The forms for a user, for an API key, and for one's own password.

import { ApiError, path, send } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { selectsAll } from "../../core/selector.js";
import { notify } from "../../ui/actions.js";
import { field, input, keyIn, openForm, select } from "../../ui/form.js";
import { nameField, openNamed } from "../../ui/named.js";
import { selectorEditor } from "../../ui/selector.js";

/** @import { Entered } from "../../ui/form.js" */

/** @type {Record<string, string>} */
export const ROLES = { viewer: t("Viewer"), reporter: t("Reporter"), operator: t("Operator"), admin: t("Admin") };

const NEW_PASSWORD = { type: "password", autocomplete: "new-password" };

/**
 * The name, the role and the scope, which users and keys share.
 * @param {Account} [account]
 */
function grantFields(account) {
  const scope = selectorEditor(account?.scope ?? {}, { isScope: true });
  const hint = t("A viewer reads. A reporter only posts reports. An operator also edits devices and handles alarms.");
  return {
    first: [nameField(account?.name), field(t("Role"), select("role", Object.entries(ROLES), account?.role), { hint })],
    last: [h("p.wide", {}, t("A scope limits what can be seen and done to these devices:")), scope.element],
    changed: scope.count,
    /** @param {Entered} entered */
    read: (entered) => ({
      role: entered("role"),
      scope: selectsAll(scope.read(entered)) ? undefined : scope.read(entered),
    }),
  };
}

/** @param {string} [name] */
export async function openUserForm(name) {
  /** @type {Opened<Account | undefined>} */
  const { item: user, unchanged } = await openNamed("/users", name);
  const [grant, password] = [grantFields(user), /** @type {HTMLInputElement} */ (input("password", NEW_PASSWORD))];
  const hint = user
    ? t("Leave it empty to keep it.")
    : t("At least 10 characters. A user whom a proxy names needs none.");
  openForm({
    title: name ? t("Edit {name}", { name }) : t("New user"),
    body: [...grant.first, field(t("Password"), password, { hint, wide: true }), ...grant.last],
    verb: t("Save"),
    changed: grant.changed,
    async submit(entered) {
      const body = { ...grant.read(entered), password: password.value || undefined };
      await send("PUT", path`/users/${name ?? keyIn(entered, "name")}`, body, unchanged);
      notify(t("Saved"));
    },
  });
}

export function openKeyForm() {
  const grant = grantFields();
  const expiry = field(t("Expires after"), input("expiresIn", { placeholder: t("Never") }), {
    hint: t("Such as 90d."),
    wide: true,
  });
  openForm({
    title: t("New key"),
    body: [...grant.first, expiry, ...grant.last],
    verb: t("Create"),
    changed: grant.changed,
    async submit(entered) {
      const body = {
        name: keyIn(entered, "name"),
        ...grant.read(entered),
        expiresIn: entered("expiresIn") || undefined,
      };
      showToken((await send("POST", "/api-keys", body)).token);
    },
  });
}

/** @param {string} token */
function showToken(token) {
  /** @param {{ target: HTMLInputElement }} event */
  const onfocus = ({ target }) => target.select();
  const hint = t("Copy it now. It cannot be shown again.");
  const body = field(t("Token"), input("token", { value: token, readonly: true, onfocus }), { hint, wide: true });
  openForm({
    title: t("The key has been created"),
    body,
    verb: t("Close"),
    submit: async () => {},
    cancellable: false,
  });
}

export function openPasswordForm() {
  const [current, password, again] = /** @type {[HTMLInputElement, HTMLInputElement, HTMLInputElement]} */ ([
    input("current", { type: "password", autocomplete: "current-password", required: true }),
    ...["password", "again"].map((name) => input(name, { ...NEW_PASSWORD, required: true })),
  ]);
  openForm({
    title: t("Change password"),
    body: [
      field(t("Current password"), current, { wide: true }),
      field(t("New password"), password),
      field(t("Once more"), again),
    ],
    verb: t("Save"),
    async submit() {
      if (password.value !== again.value) throw new ApiError(400, t("The two passwords differ."), { field: "again" });
      await send("PUT", "/password", { current: current.value, password: password.value });
      notify(t("Saved"));
    },
  });
}
