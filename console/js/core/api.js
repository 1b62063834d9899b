// Calls to the daemon. Every call ends within a limit, and every failure is an `ApiError` that a person can read.

import { setClock } from "./clock.js";
import { t } from "./i18n.js";
import { parseJson, toJson } from "./json.js";
import { explain } from "./refusals.js";
import { session, forgetToken } from "./session.js";

const READ_LIMIT = 8_000;
const WRITE_LIMIT = 60_000;
/** For a file of a whole fleet. */
const FILE_LIMIT = 600_000;

/** @typedef {Record<string, string | string[] | number | boolean | null | undefined>} Query */

export class ApiError extends Error {
  /**
   * @param {number} status 0 when there was no answer.
   * @param {string} message
   * @param {object} details
   * @param {string} [details.field] The field at fault. The message does not repeat it.
   * @param {boolean} [details.uncertain] The request was a write that may have taken effect.
   */
  constructor(status, message, { field, uncertain } = {}) {
    super(message);
    this.status = status;
    this.field = field;
    this.uncertain = uncertain;
  }
}

/**
 * A URL cannot hold the segments `.` and `..`, so the daemon takes those keys with a `+` before them.
 * @param {string} key
 */
const segment = (key) => (key === "." || key === ".." ? `+${key}` : encodeURIComponent(key));

/**
 * A template tag that escapes each value as one segment of a path.
 * @param {TemplateStringsArray} parts
 * @param {string[]} values
 */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(segment));

/**
 * With its `?`. A list repeats its name. Empty values are left out, except that of an attribute, which means "none".
 * @param {Query} query
 */
export function queryString(query) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().flatMap((value) => (value !== "" || name.startsWith("attr.") ? [[name, String(value)]] : [])),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** Without the header, a device's times may come from the daemon's cache. */
const read = (limit = READ_LIMIT) => ({ headers: { "Cache-Control": "no-cache" }, signal: AbortSignal.timeout(limit) });

/**
 * @param {string} route Under `/api/v1`.
 * @param {Query} query
 * @param {string | null} token
 * @returns {Promise<any>}
 */
export async function get(route, query = {}, token = session.token) {
  return jsonOf(await call(route + queryString(query), read(), token));
}

/**
 * For an answer that the daemon has to go through a whole fleet for.
 * @param {string} route
 * @returns {Promise<any>}
 */
export const getPatiently = async (route) => jsonOf(await call(route, read(WRITE_LIMIT)));

/**
 * Reads something that a form is to edit, with the header that refuses the save if anyone else changes it first.
 * @param {string} route
 * @returns {Promise<Opened<any>>}
 */
export async function openForEdit(route) {
  const { headers, body } = await call(route, read());
  return { item: parseJson(await body.text()), unchanged: { "If-Match": headers.get("ETag") ?? "*" } };
}

/** The header that makes a `PUT` refuse to replace what is there. */
export const IF_NEW = { "If-None-Match": "*" };

/**
 * @param {"PUT" | "PATCH" | "POST" | "DELETE"} method
 * @param {string} route
 * @param {unknown} [body] A file is sent as it is, and anything else as JSON.
 * @param {Record<string, string>} headers
 * @returns {Promise<any>}
 */
export async function send(method, route, body, headers = {}) {
  const [content, type, limit] =
    body instanceof Blob ? [body, "text/csv", FILE_LIMIT] : [toJson(body) || null, "application/json", WRITE_LIMIT];
  const request = { method, body: content, signal: AbortSignal.timeout(limit) };
  return jsonOf(await call(route, { ...request, headers: { ...headers, "Content-Type": type } }));
}

/**
 * @param {string} route
 * @param {Query} query
 */
export const download = async (route, query) => (await call(route + queryString(query), read(FILE_LIMIT))).body;

/** A header under which a request that is sent twice takes effect once. `randomUUID` is missing on plain HTTP. */
export const idempotencyKey = () => ({ "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") });

/** @param {unknown} error */
export function unlessMissing(error) {
  if (!(error instanceof ApiError && error.status === 404)) throw error;
}

/** @param {{ headers: Headers, body: Blob }} answer */
async function jsonOf({ headers, body }) {
  return headers.get("Content-Type")?.includes("json") ? parseJson(await body.text(), { wholeAsPlain: true }) : null;
}

/**
 * @param {string} route
 * @param {RequestInit & { headers: Record<string, string> }} request
 * @param {string | null} token
 */
async function call(route, request, token = session.token) {
  // A header holds bytes, and the daemon reads them as UTF-8.
  if (token) request.headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  // With a cookie, this shows the daemon that the request comes from its own page.
  request.headers["X-Requested-With"] = "presenced";
  const writes = Boolean(request.method) && !route.includes("dryRun=true");
  let answer, body;
  try {
    // A relative address also works behind a proxy that serves the console under a path.
    answer = await fetch(`api/v1${route}`, request);
    body = await answer.blob();
  } catch {
    throw new ApiError(0, t("The daemon does not answer."), { uncertain: writes });
  }
  const { ok, status, statusText, headers } = answer;
  setClock(headers.get("Date"));
  if (ok) return { headers, body };
  if (status === 401 && token === session.token && route !== "/session") forgetToken();
  /** @type {{ detail?: string, field?: string }} */
  const { detail = `HTTP ${status} ${statusText}`, field } = (await jsonOf({ headers, body })) ?? {};
  const cause = field ? detail.slice(`${field}: `.length) : detail;
  throw new ApiError(status, explain(cause), { field, uncertain: writes && status >= 500 });
}
