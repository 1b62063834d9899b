// Calls to the daemon. Every call ends within a limit, and every failure is an `ApiError` that a person can read.

import { setClock } from "./clock.js";
import { t } from "./i18n.js";
import { session, signOut } from "./session.js";

const READ_LIMIT = 8_000;
const WRITE_LIMIT = 60_000;

/** @typedef {Record<string, string | number | null | undefined>} Query */

export class ApiError extends Error {
  /**
   * @param {number} status 0 when there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * A template tag that escapes each value as one segment of a path.
 * @param {TemplateStringsArray} parts
 * @param {string[]} values
 */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/**
 * With its `?`, and without the values that are empty.
 * @param {Query} query
 */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/**
 * @param {string} route Under `/api/v1`.
 * @param {Query} query
 * @param {string | null} token
 * @returns {Promise<any>}
 */
export function get(route, query = {}, token = session.token) {
  // Without the header, a device's times may come from the daemon's cache.
  const headers = { "Cache-Control": "no-cache" };
  return call(route + queryString(query), { headers, signal: AbortSignal.timeout(READ_LIMIT) }, token);
}

/**
 * @param {"PUT" | "POST" | "DELETE"} method
 * @param {string} route
 * @param {unknown} [body]
 * @param {Record<string, string>} headers
 * @returns {Promise<any>}
 */
export function send(method, route, body, headers = {}) {
  const request = { method, body: JSON.stringify(body), signal: AbortSignal.timeout(WRITE_LIMIT) };
  return call(route, { ...request, headers: { ...headers, "Content-Type": "application/json" } }, session.token);
}

/**
 * A `PUT` that refuses to replace what is there.
 * @param {string} route
 * @param {unknown} body
 */
export async function create(route, body) {
  if (await get(route).catch(unlessMissing)) throw new ApiError(409, t("One with this name exists already."));
  return send("PUT", route, body);
}

/** @param {unknown} error */
export function unlessMissing(error) {
  if (!(error instanceof ApiError && error.status === 404)) throw error;
}

/**
 * @param {string} route
 * @param {RequestInit & { headers: Record<string, string> }} request
 * @param {string | null} token
 */
async function call(route, request, token) {
  // A header holds bytes, and the daemon reads them as UTF-8.
  if (token) request.headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  let answer, text;
  try {
    // A relative address also works behind a proxy that serves the console under a path.
    answer = await fetch(`api/v1${route}`, request);
    text = await answer.text();
  } catch {
    throw new ApiError(0, t("The daemon does not answer."));
  }
  setClock(answer.headers.get("Date"));
  const body = answer.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (answer.ok) return body;
  if (answer.status === 401 && token === session.token) signOut();
  throw new ApiError(answer.status, body?.detail ?? `HTTP ${answer.status} ${answer.statusText}`);
}
