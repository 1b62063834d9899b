// Why a device has its status, and what happens next, in sentences.

import { now } from "../../core/clock.js";
import { h } from "../../core/dom.js";
import { SECOND, ago, moment, span } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { icon } from "../../ui/icons.js";
import { STATUS, because } from "../../ui/status.js";

/** @param {Device} device */
export function verdict(device) {
  const { tone, shape, label } = STATUS[device.status];
  const length = span(Math.max(0, now() - device.since));
  const lasting = device.status !== "unstable" && device.lastSeen;
  const title = lasting ? t("{status} for {span}", { status: label, span: length }) : label;
  const sentences = [cause(device), ...evidence(device)].filter(Boolean).join(" ");
  return h(`section.card.verdict.${tone}`, {}, icon(shape), h("div", {}, h("h2", {}, title), h("p", {}, sentences)));
}

/** @param {Device} device */
function cause({ status, reachable, reason, since, lastSeen }) {
  const time = moment(since);
  if (status === "unstable") {
    const state = reachable
      ? t("It has been reachable since {time}.", { time })
      : t("It has been unreachable since {time}.", { time });
    return `${t("It keeps going online and offline, or a snapshot said so.")} ${state}`;
  }
  if (status === "offline" && !lastSeen) return t("It was registered at {time}, and has never been heard.", { time });
  return t("{cause}, at {time}.", { cause: because(reason), time });
}

/** @param {Device} device */
function evidence({ enabled, lastSeen, connected, deadline }) {
  return [
    !enabled && t("It is disabled, so its reports are ignored."),
    lastSeen && t("It was last heard {ago}.", { ago: ago(lastSeen) }),
    connected && t("It has a connection to the broker."),
    deadline && outlook(deadline - now()),
  ];
}

/** @param {number} left Milliseconds to its deadline. */
function outlook(left) {
  // A verdict takes a moment, and the clock is known only to the second.
  if (left < -3 * SECOND)
    return t("Its deadline has passed. The verdict waits until the silence cannot be the daemon's own.");
  return t("Unless it is heard, it goes offline in {span}.", { span: span(Math.max(SECOND, left)) });
}
