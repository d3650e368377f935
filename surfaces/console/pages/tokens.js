// Issuing and revoking tokens.

import { at, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { ROLES, roleName, words } from "../core/format.js";
import { confirm, dialog, field, formDialog } from "../core/forms.js";
import { reachCheck } from "../core/reach.js";
import { icon } from "../core/icons.js";
import { live } from "../core/live.js";
import { person } from "../core/names.js";
import { badge, button, copyButton, empty, facts, list, row, time, toolbar } from "../core/widgets.js";

const DAY = 86400;
const LIFETIMES = [
  ["", "Never"],
  [DAY, "In a day"],
  [7 * DAY, "In a week"],
  [30 * DAY, "In 30 days"],
  [365 * DAY, "In a year"],
];

export default async function tokensPage({ me, signal }) {
  const rotate = ({ id, name }) =>
    confirm(`Rotate ${name}?`, "It gets a new secret, and the old one stops working at once.", "Rotate", async () =>
      reveal((await send("POST", at`api/tokens/${id}/rotate`)).token),
    );

  const revoke = ({ id, name }) =>
    confirm(`Revoke ${name}?`, "It stops working at once, and can't be restored.", "Revoke", () =>
      send("DELETE", at`api/tokens/${id}`).then(tokens.refresh),
    );

  const line = (token) =>
    row(
      token.id,
      [
        h(
          "div.title",
          h("strong", token.name),
          badge(roleName(token.role), token.role === "operator" ? "accent" : "plain"),
        ),
        facts(
          token.person !== `token:${token.id}` && ["for ", person(token.person, me)],
          token.role === "operator" ? "Every Entity" : token.entities.join(", ") || "No Entity",
          token.messages_per_minute && `${token.messages_per_minute} messages a minute`,
          token.expires_at && [token.expires_at * 1000 < Date.now() ? "Expired " : "Expires ", time(token.expires_at)],
          h("code", `token:${token.id}`),
        ),
      ],
      button("Rotate", () => rotate(token)),
      button("Revoke", () => revoke(token), "risky"),
    );

  const draw = ({ tokens }) =>
    tokens.length
      ? list(tokens.map(line))
      : empty("No tokens yet", "Only the fleet's own token works. Make one for each person or program.");
  const tokens = await live(signal, () => get("api/tokens"), draw, 10);
  const create = button([icon("plus"), "New token"], () => issue(tokens.refresh), "primary");
  return [toolbar("A token made here is a new person. To give someone another, go to People.", create), tokens.node];
}

/** With `holder`, it is one more token of that person's, in their role. */
export function issue(onIssued, holder = null) {
  const check = reachCheck("entities");
  const reach = h(
    "fieldset",
    field("Entities", "entities", {
      required: true,
      placeholder: "ada, npc-*",
      hint: "Ids or patterns. * is all of them.",
    }),
  );
  reach.hidden = reach.disabled = holder?.role === "operator";
  formDialog(holder ? `New token for ${holder.name}` : "New token", {
    fields: [
      field("Name", "name", { required: true, maxlength: 200 }),
      !holder &&
        field("Role", "role", {
          options: ROLES,
          onchange: ({ target }) => (reach.hidden = reach.disabled = target.value === "operator"),
        }),
      reach,
      h(
        "div.pair",
        field("Expires", "expires", { options: LIFETIMES }),
        field("Messages a minute", "messages_per_minute", { type: "number", min: 1, placeholder: "No limit" }),
      ),
    ],
    submit: "Create",
    async save({ name, role, entities = "", expires, messages_per_minute }) {
      const { token } = await send("POST", "api/tokens", {
        name: name.trim(),
        role,
        person: holder?.id,
        entities: await check(words(entities.toLowerCase())),
        expires_in: Number(expires) || null,
        messages_per_minute: Number(messages_per_minute) || null,
      });
      reveal(token);
      await onIssued();
    },
  });
}

function reveal(token) {
  const link = `${new URL(".", location.href)}#token=${encodeURIComponent(token)}`;
  const shown = (label, value) =>
    field(label, label, { tag: "input.mono", value, readonly: true, onfocus: ({ target }) => target.select() });
  dialog("Copy it now", (close) =>
    h(
      "div.stack",
      h("p", "The token is shown only this once."),
      shown("Token", token),
      shown("Sign-in link", link),
      h(
        "div.actions",
        button("Done", close, "primary"),
        copyButton(token, "Copy the token"),
        copyButton(link, "Copy the link"),
      ),
    ),
  );
}
