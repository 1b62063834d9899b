// What stands before the console: signing in, or waiting for a daemon that is not ready.

import { ApiError, get } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { keepToken } from "../core/session.js";
import { messageOf } from "../ui/actions.js";
import { checkbox, field, input } from "../ui/form.js";
import { icon } from "../ui/icons.js";
import { empty } from "../ui/parts.js";
import { brand, preferences } from "./identity.js";

/** @param {HTMLElement} content */
const entrance = (content) => h("main.entrance", {}, brand(), content, preferences());

/** @param {string} cause */
export function showWaiting(cause) {
  update(document.body, entrance(h("div.card", { role: "alert" }, empty("clock", t("Waiting for the daemon"), cause))));
}

/** @param {() => void} signedIn */
export function showSignIn(signedIn) {
  const refusal = h("div", { role: "alert", hidden: true });
  const secret = input("token", { type: "password", required: true, autocomplete: "current-password" });

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const entered = new FormData(/** @type {HTMLFormElement} */ (form));
    const token = String(entered.get("token")).trim();
    try {
      await get("/access", {}, token);
      keepToken(token, entered.has("lasting"));
      signedIn();
    } catch (error) {
      const refused = error instanceof ApiError && error.status === 401;
      update(refusal, h("p.refusal", {}, icon("warning"), refused ? t("This token is not valid.") : messageOf(error)));
      refusal.hidden = false;
    }
  }

  const form = h(
    "form.card",
    { onsubmit },
    h("h1", {}, t("Sign in")),
    field(t("Token"), secret, { hint: t("The daemon's http.token, or its http.read_token to look only.") }),
    checkbox("lasting", t("Stay signed in on this browser")),
    refusal,
    h("button.button.primary", {}, t("Sign in")),
  );
  document.title = `${t("Sign in")} · presenced`;
  document.body.replaceChildren(entrance(form));
  secret.focus();
}
