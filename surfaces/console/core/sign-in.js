// Signing in, by a link or by pasting a token.

import { request, session } from "./api.js";
import { h } from "./dom.js";
import { field, form, invalid } from "./forms.js";
import { brand } from "./shell.js";
import { notice, prose } from "./widgets.js";

const WRONG = "That token is not valid. It may have expired or been revoked.";
const ENDED = "You were signed out, because your token has expired or been revoked. An Operator can give you another.";

const tokenIn = (text) => new URLSearchParams(text.split("#")[1]).get("token");

/** The token in a sign-in link, which leaves the address bar before anything else happens. */
export function takeLinkedToken() {
  const token = tokenIn(location.hash);
  if (token !== null) history.replaceState(null, "", "#/fleet");
  return token;
}

/** A token that does not work leaves the present one in place. */
export async function signIn(token) {
  if (!/^[ -~]+$/.test(token)) throw invalid("token", WRONG);
  await request("GET", "api/whoami", { token }).catch((error) => {
    throw error.status === 401 ? invalid("token", WRONG) : error;
  });
  session.keep(token);
}

export function signInPage(problem, onSignedIn) {
  const hint = prose(
    "`populace console` prints a link that signs the Operator in. Others get a token from an Operator.",
  );
  return h(
    "main.sign-in",
    h(
      "div.card.padded.stack",
      brand(),
      h("h1", "Sign in"),
      problem ? notice("bad", problem) : session.wasRefused && notice("bad", ENDED),
      form({
        fields: field("Token", "token", { type: "password", required: true, hint }),
        submit: "Sign in",
        save: ({ token }) => signIn(tokenIn(token.trim()) ?? token.trim()).then(onSignedIn),
      }),
    ),
  );
}
