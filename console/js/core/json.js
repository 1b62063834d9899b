// JSON whose numbers keep their digits. `JSON.parse` would turn an ICCID of 20 digits into another number.

/** Marks a number that travels as a string. It is random, so that no text of a user or a device can imitate it. */
const MARK = `number-${crypto.getRandomValues(new Uint32Array(4)).join("")}:`;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** A number that JavaScript would write differently from how it was read. */
class ExactNumber {
  /** @param {string} digits */
  constructor(digits) {
    this.digits = digits;
  }
  valueOf() {
    return Number(this.digits);
  }
  toString() {
    return this.digits;
  }
  toJSON() {
    return MARK + this.digits;
  }
}

/**
 * @param {string} text
 * @param {{ wholeAsPlain?: boolean }} options `wholeAsPlain` reads `100.0` as the plain number, for what is only shown.
 * @returns {any}
 */
export function parseJson(text, { wholeAsPlain = false } = {}) {
  const plain = JSON.parse(text);
  const marked = text.replace(STRING_OR_NUMBER, (token) => {
    const spelling = String(Number(token));
    const isPlain = token.startsWith('"') || token === spelling || (wholeAsPlain && token === `${spelling}.0`);
    return isPlain ? token : `"${MARK}${token}"`;
  });
  if (marked === text) return plain;
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? new ExactNumber(value.slice(MARK.length)) : value,
  );
}

/**
 * @param {unknown} value
 * @returns {string} Empty for `undefined`.
 */
export const toJson = (value) => (JSON.stringify(value) ?? "").replace(new RegExp(`"${MARK}([^"]+)"`, "g"), "$1");

/**
 * Text as it is, and anything else as JSON.
 * @param {unknown} value
 */
export const asText = (value) => (typeof value === "string" ? value : toJson(value));
