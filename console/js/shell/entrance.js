// What stands before the console: signing in, or waiting for a daemon that is not ready.

import { ApiError, get, send } from "../core/api.js";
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

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const entered = new FormData(/** @type {HTMLFormElement} */ (form));
    const [token, stay] = [String(entered.get("token")).trim(), entered.has("lasting")];
    try {
      if (token) {
        await get("/access", {}, token);
        keepToken(token, stay);
      } else await send("POST", "/session", { name: entered.get("name"), password: entered.get("password"), stay });
      signedIn();
    } catch (error) {
      const wrong = token ? t("This token is not valid.") : t("The name or the password is wrong.");
      const text = error instanceof ApiError && error.status === 401 ? wrong : messageOf(error);
      update(refusal, h("p.refusal", {}, icon("warning"), text));
      refusal.hidden = false;
    }
  }

  const form = h(
    "form.card",
    { onsubmit },
    h("h1", {}, t("Sign in")),
    field(t("Name"), input("name", { autocomplete: "username" })),
    field(t("Password"), input("password", { type: "password", autocomplete: "current-password" })),
    field(t("Token"), input("token", { type: "password" }), {
      hint: t("In place of a name and a password: an API key, http.token or http.read_token."),
    }),
    checkbox("lasting", t("Stay signed in on this browser")),
    refusal,
    h("button.button.primary", {}, t("Sign in")),
  );
  document.title = `${t("Sign in")} · presenced`;
  document.body.replaceChildren(entrance(form));
  form.querySelector("input")?.focus();
}
