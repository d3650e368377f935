// Issuing and revoking tokens.

import { at, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { confirm, dialog, field, formDialog } from "../core/forms.js";
import { icon } from "../core/icons.js";
import { live } from "../core/live.js";
import { badge, button, copyButton, empty, facts, list, row, time, toolbar } from "../core/widgets.js";

const DAY = 86400;
const ROLES = [
  ["guest", "Guest: talks"],
  ["player", "Player: talks, edits personas, grants some tools"],
  ["operator", "Operator: everything"],
];
const LIFETIMES = [
  ["", "Never"],
  [DAY, "In a day"],
  [7 * DAY, "In a week"],
  [30 * DAY, "In 30 days"],
  [365 * DAY, "In a year"],
];

export default async function tokensPage({ signal }) {
  const revoke = ({ id, name }) =>
    confirm(`Revoke ${name}?`, "It stops working at once, and can't be restored.", "Revoke", () =>
      send("DELETE", at`api/tokens/${id}`).then(tokens.refresh),
    );

  const line = (token) =>
    row(
      token.id,
      [
        h("div.title", h("h3", token.name), badge(token.role, token.role === "operator" ? "accent" : "plain")),
        facts(
          token.role === "operator" ? "Every Entity" : token.entities.join(", ") || "No Entity",
          token.messages_per_minute && `${token.messages_per_minute} messages a minute`,
          token.expires_at && [token.expires_at * 1000 < Date.now() ? "Expired " : "Expires ", time(token.expires_at)],
          h("code", `token:${token.id}`),
        ),
      ],
      button("Revoke", () => revoke(token), "risky"),
    );

  const draw = ({ tokens }) =>
    tokens.length
      ? list(tokens.map(line))
      : empty("No tokens yet", "Only the fleet's own token works. Make one for each person or program.");
  const tokens = await live(signal, () => get("api/tokens"), draw, 10);
  const create = button([icon("plus"), "New token"], () => issue(tokens.refresh), "primary");
  return [toolbar("A token is one person, with one role.", create), tokens.node];
}

function issue(onIssued) {
  const reach = h(
    "fieldset",
    field("Entities", "entities", {
      required: true,
      placeholder: "ada, npc-*",
      hint: "Ids or patterns. * is all of them.",
    }),
  );
  formDialog("New token", {
    fields: [
      field("Name", "name", { required: true, maxlength: 200 }),
      field("Role", "role", {
        options: ROLES,
        onchange: ({ target }) => (reach.hidden = reach.disabled = target.value === "operator"),
      }),
      reach,
      h(
        "div.pair",
        field("Expires", "expires", { options: LIFETIMES }),
        field("Messages a minute", "rate", { type: "number", min: 1, placeholder: "No limit" }),
      ),
    ],
    submit: "Create",
    async save({ name, role, entities = "", expires, rate }) {
      const limits = { expires_in: Number(expires) || null, messages_per_minute: Number(rate) || null };
      const { token } = await send("POST", "api/tokens", {
        name,
        role,
        entities: entities
          .toLowerCase()
          .split(/[\s,]+/)
          .filter(Boolean),
        ...limits,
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
