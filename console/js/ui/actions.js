// Everything that writes starts from a button made here, so nobody is shown one that their role may not use.

import { ApiError } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { refreshAll } from "../core/poll.js";
import { session } from "../core/session.js";
import { icon } from "./icons.js";

/** @import { Icon } from "./icons.js" */

const NOTICE_TIME = { good: 4000, bad: 12_000, busy: 60_000 };
/** @type {Record<keyof typeof NOTICE_TIME, Icon>} */
const NOTICE_SHAPE = { good: "check", bad: "warning", busy: "clock" };

/** Where the outcomes of writes appear. The shell puts it on the page. */
export const notices = h("div.notices", { role: "status" });

/**
 * @param {string} text
 * @param {keyof typeof NOTICE_TIME} tone
 */
export function notify(text, tone = "good") {
  const notice = h(`p.${tone}`, {}, icon(NOTICE_SHAPE[tone]), text);
  notices.replaceChildren(notice);
  setTimeout(() => notice.remove(), NOTICE_TIME[tone]);
}

/** @type {WeakSet<object>} */
const working = new WeakSet();

/**
 * @param {string} label
 * @param {() => unknown} act Opens a form or writes. A failure is shown, and a second click waits for it.
 * @param {{ style?: "primary" | "danger" | "plain", shape?: Icon }} options
 */
export function action(label, act, { style = "plain", shape } = {}) {
  /** @param {{ currentTarget: Element, detail: number }} event */
  async function onclick({ currentTarget: button, detail: clicks }) {
    // By the second click of a double click, another button may have taken this one's place.
    if (clicks > 1 || working.has(button)) return;
    working.add(button);
    try {
      await act();
    } catch (error) {
      notify(messageOf(error), "bad");
    }
    working.delete(button);
    refreshAll();
  }
  const attributes = { type: "button", "data-key": label, onclick };
  return session.mayWrite && h(`button.button.${style}`, attributes, shape && icon(shape), label);
}

/** @param {unknown} error */
export function messageOf(error) {
  if (!(error instanceof ApiError)) return error instanceof Error ? error.message : String(error);
  if (error.uncertain) return `${error.message} ${t("It may have taken effect all the same, and is safe to repeat.")}`;
  return error.field ? `${error.field}: ${error.message}` : error.message;
}

/** @type {typeof action} Like `action`, for what only an admin of the whole fleet may do. */
export const adminAction = (...given) => session.isAdmin && action(...given);
