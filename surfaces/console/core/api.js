// Calls the bridge. The token is in no cookie and no address, so another site's page has nothing to ride on.

const TOKEN_KEY = "populace.token";
const TIMEOUT_MS = 180_000;

export const session = {
  token: () => localStorage.getItem(TOKEN_KEY),
  keep: (token) => localStorage.setItem(TOKEN_KEY, token),
  end() {
    localStorage.removeItem(TOKEN_KEY);
    sessionStorage.clear();
    dispatchEvent(new Event("sessionchange"));
  },
};

addEventListener("storage", ({ key }) => key === TOKEN_KEY && dispatchEvent(new Event("sessionchange")));

export class Refusal extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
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
  if (response.status === 401 && token === session.token()) session.end();
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(answer.error?.message ?? `The bridge answered ${response.status}.`, response.status);
}

export const get = async (path, query) => (await request("GET", path, { query })).json();
export const send = async (method, path, body, query) => (await request(method, path, { body, query })).json();
