// The frame around the screens. On every one, and in the tab's title, it counts firing alarms and open
// incidents, and warns of a daemon that cannot hear.

import { address } from "../core/address.js";
import { get, send } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { moment, number } from "../core/format.js";
import { t } from "../core/i18n.js";
import { forgetPosition, restorePosition } from "../core/places.js";
import { poll } from "../core/poll.js";
import { session, signOutEverywhere } from "../core/session.js";
import { openPasswordForm } from "../screens/accounts/forms.js";
import { messageOf, notices, notify } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { brand, preference, preferences } from "./identity.js";
import { SECTIONS, screenAt } from "./routes.js";

/** @typedef {{ title: string, detail: string }} Trouble */

export function showShell() {
  const main = h("main", { tabindex: -1 });
  const nav = h("nav", { "aria-label": t("Screens") });
  const banners = h("div.banners", { role: "alert" });
  /** @type {{ screen?: ReturnType<typeof screenAt>, firing: number, trouble?: Trouble }} */
  const state = { firing: 0 };

  function draw() {
    if (!main.isConnected) return;
    const { screen, firing, trouble } = state;
    update(
      nav,
      SECTIONS.filter(({ isShown }) => isShown?.() ?? true).map((section) =>
        link(section, section === screen?.section, firing),
      ),
    );
    update(banners, trouble && banner(trouble));
    const warning = trouble ? `⚠ ${trouble.title} · ` : firing ? `(${number(firing)}) ` : "";
    document.title = `${warning}${screen?.title} · presenced`;
  }

  function navigate() {
    if (!main.isConnected) return;
    document.querySelector("dialog")?.close();
    state.screen = screenAt(address().route);
    main.replaceChildren(...h("div", {}, state.screen.content).childNodes);
    draw();
    restorePosition();
  }

  const skip = h("button.button.skip", { onclick: () => main.focus() }, t("Skip to the content"));
  const sidebar = h("header.sidebar", {}, brand(), nav, footer());
  document.body.replaceChildren(h("div.shell", {}, skip, sidebar, h("div", {}, banners, main), notices));
  navigate();
  onhashchange = () => {
    navigate();
    main.focus({ preventScroll: true });
  };
  onkeydown = searchOnSlash;

  poll(nav, {
    load: vitals,
    show(found) {
      Object.assign(state, found);
      draw();
    },
    fail(error) {
      const detail = `${error.status ? error.message : ""} ${t("What is shown may be out of date.")}`;
      state.trouble = { title: t("No contact with the daemon"), detail };
      draw();
    },
    every: () => 2000,
    whileHidden: true,
  });
}

/** Alarms come from Redis, whose loss must not keep the daemon's own account of it from the banner. */
async function vitals() {
  /** @type {Stats} */
  const { hearing, cause, watermark } = await get("/stats");
  if (hearing) {
    const lists = [get("/alarms", { state: "firing", pageSize: 1 }), get("/incidents", { state: "open", pageSize: 1 })];
    /** @type {Page<unknown>[] | undefined} */
    const pages = await Promise.all(lists).catch(() => undefined);
    return { trouble: undefined, ...(pages && { firing: pages.reduce((sum, { total }) => sum + total, 0) }) };
  }
  const detail = [
    t("Cause: {cause}.", { cause: cause ?? "" }),
    watermark ? t("Statuses are as of {time}.", { time: moment(watermark) }) : "",
    t("No device is called offline for this silence."),
  ];
  return { trouble: { title: t("The daemon cannot hear"), detail: detail.join(" ") } };
}

/** @param {Trouble} trouble */
const banner = ({ title, detail }) =>
  h("div.banner", {}, icon("warning"), h("div", {}, h("strong", {}, title), h("p", {}, detail)));

/**
 * @param {import("./routes.js").Section} section
 * @param {boolean} current
 * @param {number} firing
 */
function link({ name, label, shape }, current, firing) {
  const count = name === "alarms" && firing > 0 && h("span.count.bad", {}, firing > 999 ? "999+" : firing);
  return h(
    "a",
    { href: `#/${name}`, "aria-current": current && "page", onclick: () => forgetPosition(`#/${name}`) },
    icon(shape),
    label,
    count,
  );
}

function footer() {
  const isUser = session.signedInBy === "session";
  const about = [
    !session.name.startsWith("(") && session.name,
    `v${session.version}`,
    !session.mayWrite && t("Read-only"),
  ];
  return preferences(
    isUser && preference("person", t("Change password"), openPasswordForm),
    (isUser || session.token) && preference("leave", t("Sign out"), signOut),
    h("small", {}, about.filter(Boolean).join(" · ")),
  );
}

async function signOut() {
  try {
    if (session.signedInBy === "session") await send("DELETE", "/session");
    signOutEverywhere();
  } catch (error) {
    notify(messageOf(error), "bad");
  }
}

/** @param {KeyboardEvent} event */
function searchOnSlash(event) {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, select, dialog, .entrance");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || typing) return;
  event.preventDefault();
  const focus = () => document.getElementById("search")?.focus();
  if (address().route === "/devices") return focus();
  addEventListener("hashchange", focus, { once: true });
  location.hash = "#/devices";
}
