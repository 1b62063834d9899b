// Keeps an element current by asking the daemon again and again.
//
// The console polls, and follows no event stream: what it reads and draws then depends on the size of the screen,
// never on how many devices are changing. A poll waits for its answer, so a slow daemon is asked less often.

import { ApiError } from "./api.js";

const WHILE_HIDDEN = 30_000;

/** Asks every poll to go again now, after a write. */
export const refreshAll = () => dispatchEvent(new Event("written"));

/**
 * @template T
 * @typedef {object} Poll
 * @property {() => Promise<T>} load
 * @property {(data: T) => void} show
 * @property {(error: ApiError) => void} fail
 * @property {() => number} every Milliseconds from one answer to the next question.
 * @property {boolean} [whileHidden] Go on, slowly, in a tab that nobody sees.
 */

/**
 * Runs until `element` has left the page. Only the answer to the latest question is shown.
 * @template T
 * @param {Element} element
 * @param {Poll<T>} poll
 */
export function poll(element, { load, show, fail, every, whileHidden }) {
  const ended = new AbortController();
  let [latest, timer] = [0, 0];

  async function ask() {
    clearTimeout(timer);
    const question = ++latest;
    try {
      const data = await load();
      if (question === latest) show(data);
    } catch (error) {
      if (!(error instanceof ApiError)) reportError(error);
      if (question === latest) fail(error instanceof ApiError ? error : new ApiError(0, String(error)));
    }
    if (question === latest) timer = setTimeout(again, document.hidden ? WHILE_HIDDEN : every());
  }

  function again() {
    if (!element.isConnected) ended.abort();
    else if (whileHidden || !document.hidden) ask();
  }

  for (const name of ["written", "querychange", "visibilitychange"]) {
    addEventListener(name, again, { signal: ended.signal });
  }
  ask();
}
