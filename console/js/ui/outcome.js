// How the daemon's words for the state of a run, a batch, a campaign, an upgrade or what a hook did look.

import { t } from "../core/i18n.js";
import { badge } from "./parts.js";

/** @import { Look } from "./parts.js" */

/** @type {Record<string, Look>} */
const OUTCOMES = {
  success: { tone: "good", shape: "check", label: t("Succeeded") },
  succeeded: { tone: "good", shape: "check", label: t("Succeeded") },
  announced: { tone: "good", shape: "check", label: t("Announced") },
  sent: { tone: "good", shape: "send", label: t("Sent") },
  ran: { tone: "good", shape: "check", label: t("Ran") },
  resolved: { tone: "good", shape: "check", label: t("Resolved") },
  failed: { tone: "bad", shape: "cross", label: t("Failed") },
  halted: { tone: "bad", shape: "warning", label: t("Halted") },
  raised: { tone: "bad", shape: "bell", label: t("Raised") },
  offline: { tone: "warn", shape: "dash", label: t("Offline") },
  retrying: { tone: "warn", shape: "zigzag", label: t("Retrying") },
  paused: { tone: "warn", shape: "dash", label: t("Paused") },
  running: { tone: "busy", shape: "clock", label: t("Running") },
  active: { tone: "busy", shape: "clock", label: t("Active") },
  sending: { tone: "busy", shape: "send", label: t("Sending") },
  offered: { tone: "busy", shape: "send", label: t("Offered") },
  upgrading: { tone: "busy", shape: "download", label: t("Upgrading") },
  waiting: { tone: "busy", shape: "clock", label: t("Waiting") },
  pending: { tone: "idle", shape: "clock", label: t("Pending") },
  held: { tone: "idle", shape: "clock", label: t("Held back") },
  covered: { tone: "idle", shape: "layers", label: t("Covered") },
  dropped: { tone: "idle", shape: "dash", label: t("Not raised") },
  skipped: { tone: "idle", shape: "dash", label: t("Skipped") },
  completed: { tone: "idle", shape: "check", label: t("Completed") },
  cancelled: { tone: "idle", shape: "cross", label: t("Cancelled") },
  acknowledged: { tone: "busy", shape: "check", label: t("Acknowledged") },
  silenced: { tone: "idle", shape: "muted", label: t("Silenced") },
};

/**
 * @param {string} word
 * @returns {Look}
 */
const outcome = (word) => OUTCOMES[word] ?? { tone: "idle", shape: "dash", label: word };

/** @param {string} word */
export const outcomeBadge = (word) => badge(outcome(word));

/**
 * The parts of a bar.
 * @param {string[]} words
 * @param {Record<string, number>} counts
 */
export const outcomeParts = (words, counts) => words.map((word) => ({ ...outcome(word), count: counts[word] ?? 0 }));

/**
 * Choices that filter by outcome.
 * @param {string[]} words
 * @returns {[string, string][]}
 */
export function outcomeOptions(words) {
  return [["", t("All")], ...words.map((word) => /** @type {[string, string]} */ ([word, outcome(word).label]))];
}
