// The daemon's time. "3s ago" must be true on a laptop whose own clock is minutes off.

/** The `Date` header has whole seconds, so a smaller difference says nothing. */
const TOLERANCE = 2000;

let offset = 0;

export const now = () => Date.now() + offset;

/** @param {string | null} date An answer's `Date` header. */
export function setClock(date) {
  const difference = Date.parse(date ?? "") + 500 - Date.now();
  if (Math.abs(difference - offset) > TOLERANCE) offset = Math.abs(difference) > TOLERANCE ? difference : 0;
}
