// Who is signed in, and what they may do. A user has a cookie, which scripts cannot read. A token lasts as long as the
// tab, unless its holder asks to stay signed in.

const STORED_AS = "presenced.token";

export const session = {
  token: sessionStorage.getItem(STORED_AS) ?? localStorage.getItem(STORED_AS),
  name: "",
  /** As the API has it, such as `session` for a user with a password. */
  signedInBy: "",
  mayWrite: false,
  /** An admin of the whole fleet. */
  isAdmin: false,
  hasScope: false,
  version: "",
};

/**
 * @param {string} token
 * @param {boolean} lasting
 */
export function keepToken(token, lasting) {
  session.token = token;
  (lasting ? localStorage : sessionStorage).setItem(STORED_AS, token);
}

/** Each tab has its own copy of the token, so the others must be told. */
const otherTabs = new BroadcastChannel("presenced.session");
otherTabs.onmessage = () => (session.token || session.signedInBy === "session") && forgetToken();

export function signOutEverywhere() {
  otherTabs.postMessage("signed out");
  forgetToken();
}

/** Signs this tab out. */
export function forgetToken() {
  Object.assign(session, { token: null, signedInBy: "" });
  sessionStorage.removeItem(STORED_AS);
  localStorage.removeItem(STORED_AS);
  dispatchEvent(new Event("signedout"));
}
