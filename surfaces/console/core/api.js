// Calls the bridge. The token is in no cookie and no address, so another site's page has nothing to ride on.

const TOKEN_KEY = "populace.token";
const PERSON_KEY = "populace.person";
const TIMEOUT_MS = 180_000;

export const session = {
  /** Whether the bridge ended the last one. */
  wasRefused: false,
  token: () => localStorage.getItem(TOKEN_KEY),
  keep: (token) => localStorage.setItem(TOKEN_KEY, token),
  /** Drafts outlast a token that is refused, for when the same person signs in again. */
  end(wasRefused = false) {
    session.wasRefused = wasRefused;
    localStorage.removeItem(TOKEN_KEY);
    if (!wasRefused) sessionStorage.clear();
    dispatchEvent(new Event("sessionchange"));
  },
  begin(person) {
    if (sessionStorage.getItem(PERSON_KEY) !== person) sessionStorage.clear();
    sessionStorage.setItem(PERSON_KEY, person);
    session.wasRefused = false;
  },
};

addEventListener("storage", ({ key }) => key === TOKEN_KEY && dispatchEvent(new Event("sessionchange")));

export class Refusal extends Error {
  /** `fields` says what is wrong with each value, by its dotted path. */
  constructor(message, status = 0, fields = undefined) {
    super(message);
    this.status = status;
    this.fields = fields;
  }
}

/** A template tag that escapes each value as one part of a path. */
export const at = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** Paths are relative, so the console also works under a proxy's prefix. */
export async function request(method, path, { query = {}, body = null, headers = {}, token = session.token() } = {}) {
  const response = await fetch(withQuery(path, query), {
    method,
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json", ...headers },
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Refusal("The fleet does not answer. Is it running?");
  });
  if (response.ok) return response;
  if (response.status === 401 && token === session.token()) session.end(true);
  const { error } = await response.json().catch(() => ({}));
  throw new Refusal(error?.message ?? `The bridge answered ${response.status}.`, response.status, error?.fields);
}

export const get = async (path, query) => (await request("GET", path, { query })).json();
export const send = async (method, path, body, query) => (await request(method, path, { body, query })).json();

/** For `catch`: what is not there gives `value`. */
export const ifMissing = (value) => (error) => (error.status === 404 ? value : Promise.reject(error));

/** A blob has the console's origin, so it gets no type that could hold a script. */
export function saveAs(name, data) {
  const href = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const download = async (name, path) => saveAs(name, await (await request("GET", path)).arrayBuffer());
