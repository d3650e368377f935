// The people whom the fleet knows: their roles, their accounts, and exporting or erasing what is kept of them.

import { at, download, get, send, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { ROLES, roleName, words } from "../core/format.js";
import { confirm, field, formDialog, invalid, rechecked } from "../core/forms.js";
import { icon } from "../core/icons.js";
import { live, searchBox } from "../core/live.js";
import { Pages } from "../core/place.js";
import { reachCheck } from "../core/reach.js";
import { badge, button, empty, facts, list, row, toast, toolbar } from "../core/widgets.js";
import { issue } from "./tokens.js";

const PAGE = 50;

export default async function peoplePage({ me, query, signal }) {
  let search = query.get("search") ?? "";
  const refresh = () => view.refresh();
  const pages = new Pages(refresh);

  async function load() {
    const [{ people }, { tokens }] = await Promise.all([
      get("api/people", { search, after: pages.cursor, limit: PAGE + 1 }),
      get("api/tokens"),
    ]);
    return { people, search, tokens: Object.fromEntries(tokens.map(({ id, name }) => [`token:${id}`, name])) };
  }

  function account(person, id, tokens) {
    if (/^(token|person):/.test(id)) return tokens[id] && badge(`token: ${tokens[id]}`);
    const unlink = () =>
      confirm(
        `Unlink ${id}?`,
        `It no longer speaks as ${person.name}. What was remembered stays theirs.`,
        "Unlink",
        () => send("DELETE", at`api/people/${person.id}/accounts/${id}`).then(refresh),
      );
    return h("button.small", { "aria-label": `Unlink ${id}`, onclick: unlink }, id, icon("close"));
  }

  const line = (person, tokens) =>
    row(
      person.id,
      [
        h(
          "div.title",
          h("strong", person.name),
          person.role && badge(roleName(person.role), person.role === "operator" ? "accent" : "plain"),
        ),
        facts(
          person.name !== person.id && h("code", person.id),
          person.timezone,
          person.approves.length > 0 && `approves for ${person.approves.join(", ")}`,
        ),
        h(
          "div.actions",
          tokens[person.id] && account(person, person.id, tokens),
          person.accounts.map((id) => account(person, id, tokens)),
        ),
      ],
      person.role && [
        button("Edit", () => edit(person, refresh), "small"),
        button("Link", () => link(person, refresh), "small"),
        button("New token", () => issue(refresh, person), "small"),
      ],
      button("Export", () => download(`${person.name}.zip`, at`api/people/${person.id}/export`), "small"),
      person.id !== me.person && button("Erase", () => erase(person, refresh), "small.risky"),
    );

  function draw({ people, tokens }) {
    const page = people.slice(0, PAGE);
    return [
      page.length
        ? list(page.map((person) => line(person, tokens)))
        : empty("No match", `Nobody has “${search}” in their name or id.`),
      pages.footer("", people.length > PAGE && page.at(-1).id),
    ];
  }

  function onSearch(text) {
    search = text;
    pages.restart(withQuery("#/settings/people", { search }));
  }

  const view = await live(signal, load, draw, 10);
  return [
    toolbar(
      "A person has one role and one memory, whichever token or chat account they come through.",
      button([icon("plus"), "New person"], () => edit(null, refresh), "primary"),
    ),
    searchBox("Search by name or id", search, onSearch),
    view.node,
  ];
}

function edit(person, onSaved) {
  const check = reachCheck("approves");
  const approver = h(
    "fieldset",
    field("Approves for", "approves", {
      value: person?.approves.join(", "),
      placeholder: "ada, npc-*",
      hint: "Optional. The Entities on which they decide other people's approvals.",
    }),
  );
  const showFor = (role) => (approver.hidden = approver.disabled = role !== "member");
  const role = person?.role ?? "member";
  showFor(role);
  const reread = async () =>
    person && (await get("api/people", { search: person.id })).people.find(({ id }) => id === person.id);
  formDialog(person ? `Edit ${person.name}` : "New person", {
    fields: [
      field("Name", "name", { value: person?.name, required: true, maxlength: 200 }),
      field("Role", "role", {
        options: ROLES,
        value: role,
        onchange: ({ target }) => showFor(target.value),
        hint: person && "A new role holds at once. Work that has rights which they lose is ended.",
      }),
      approver,
      field("Time zone", "timezone", {
        value: person?.timezone,
        placeholder: "Europe/Berlin",
        hint: "Optional. When they chat in the console, their browser's zone replaces it.",
      }),
    ],
    submit: person ? "Save" : "Create",
    save: rechecked(person ?? {}, reread, async ({ name, role, timezone, approves = "" }) => {
      const given = {
        name,
        role,
        timezone: timezone.trim() || null,
        approves: await check(words(approves.toLowerCase())),
      };
      // Only what was edited is sent, so that another's change to the rest stays.
      const edits = Object.entries(given).filter(([key, value]) => !person || String(value) !== String(person[key]));
      await send(
        person ? "PATCH" : "POST",
        person ? at`api/people/${person.id}` : "api/people",
        Object.fromEntries(edits),
      );
      await onSaved();
    }),
  });
}

function link({ id, name }, onSaved) {
  formDialog(`Link an account to ${name}`, {
    fields: field("Account", "account", {
      required: true,
      placeholder: "slack:U012AB",
      hint: "A chat's name and the user's id there, or token:ID. What was remembered of it becomes theirs.",
    }),
    submit: "Link",
    save: ({ account }) => send("POST", at`api/people/${id}/accounts`, { account: account.trim() }).then(onSaved),
  });
}

function erase({ id, name }, onErased) {
  async function save({ typed }) {
    if (typed.trim() !== name.trim()) throw invalid("typed", "That is not their name.");
    const { done, error } = await send("DELETE", at`api/people/${id}`);
    if (error) throw new Error(error);
    if (done) toast(`${name} is erased.`);
    else toast(`The erasure of ${name} has begun, and goes on by itself.`, "warn");
    await onErased();
  }
  const consequence = "Their chats, memories, files, routines, goals and tokens go, in every Entity, for good.";
  confirm(`Erase ${name}?`, consequence, "Erase", save, field("Type their name", "typed", { required: true }));
}
