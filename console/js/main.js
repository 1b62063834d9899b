// The start: finds out what the reader may do, and shows the console or the sign-in page.

import { ApiError, get } from "./core/api.js";
import { locale } from "./core/i18n.js";
import { session } from "./core/session.js";
import { applyTheme } from "./core/theme.js";
import { showSignIn, showWaiting } from "./shell/entrance.js";
import { showShell } from "./shell/frame.js";
import { messageOf } from "./ui/actions.js";

async function enter() {
  try {
    /** @type {Access} */
    const { role, scope, name, signedInBy, version } = await get("/access");
    const may = { mayWrite: role === "admin" || role === "operator", isAdmin: role === "admin" && !scope };
    Object.assign(session, { ...may, hasScope: Boolean(scope), name, signedInBy, version });
    showShell();
  } catch (error) {
    // A refused token has signed out, which shows the sign-in page.
    if (error instanceof ApiError && error.status === 401) return;
    showWaiting(messageOf(error));
    setTimeout(enter, 2000);
  }
}

document.documentElement.lang = locale;
applyTheme();
addEventListener("signedout", () => showSignIn(enter));
enter();
