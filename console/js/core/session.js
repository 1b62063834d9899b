// The token and what it may do. The token lasts as long as the tab, unless its holder asks to stay signed in.

const STORED_AS = "presenced.token";

export const session = {
  token: sessionStorage.getItem(STORED_AS) ?? localStorage.getItem(STORED_AS),
  mayWrite: false,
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

export function signOut() {
  session.token = null;
  sessionStorage.removeItem(STORED_AS);
  localStorage.removeItem(STORED_AS);
  dispatchEvent(new Event("signedout"));
}
