// Who an Entity is. A Player edits its persona, and an Operator also the whole declaration.

import { at, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { hasDraft } from "../core/drafts.js";
import { lines } from "../core/format.js";
import { checkbox, confirm, field, form } from "../core/forms.js";
import { button, notice, prose, reload, toast, toolbar } from "../core/widgets.js";
import { revisions } from "./revisions.js";

const VIEWS = {
  "": ["Edit as a form", "Who it is. Its model, budget and the rest are in the YAML.", personaForm],
  yaml: ["Edit as YAML", "Every setting, without what templates and defaults add.", yamlForm],
  revisions: ["Revisions", "Its last 100 declarations and sets of grants, the newest first.", revisions],
};

export default async function profilePage({ me, entity, rest: [part = ""] }) {
  if (me.role !== "operator") return personaForm(entity);
  const open = Object.hasOwn(VIEWS, part) ? part : "";
  const others = Object.keys(VIEWS).filter((view) => view !== open);
  const link = (kind, view) => h(kind, { href: at`#/entities/${entity.id}/profile/${view}` }, VIEWS[view][0]);
  const [, about, draw] = VIEWS[open];
  return [
    toolbar(
      about,
      others.map((view) => link("a.button", view)),
      button("Delete", () => remove(entity), "risky"),
    ),
    others
      .filter((view) => hasDraft(`profile ${entity.id} ${view}`))
      .map((view) =>
        notice("warn", `What you typed in the ${view ? "YAML" : "form"} is kept there, and is not saved yet.`),
      ),
    await draw(entity),
  ];
}

function saved() {
  toast("Saved. It holds from the next turn.");
  reload();
}

async function personaForm({ id }) {
  const path = at`api/entities/${id}/persona`;
  const asText = (it) => ({ ...it, values: it.values.join("\n"), boundaries: it.boundaries.join("\n") });
  const persona = await get(path);
  const shown = asText(persona);

  async function save({ version, ...given }) {
    const was = JSON.parse(version);
    const now = { ...was };
    for (const [key, text] of Object.entries(given)) {
      if (text !== shown[key].replace(/\r\n?/g, "\n")) now[key] = Array.isArray(was[key]) ? lines(text) : text;
    }
    await send("PATCH", path, { was, now });
    saved();
  }
  async function latest(version) {
    const [theirs, was] = [await get(path), asText(JSON.parse(version))];
    const changed = Object.entries(asText(theirs)).filter(([key, value]) => value !== was[key]);
    const text = changed.map(([key, value]) => `${key}: ${value}`).join("\n");
    return { version: JSON.stringify(theirs), text, changed: Object.fromEntries(changed) };
  }
  const area = (label, name, rows, hint) => field(label, name, { tag: "textarea", rows, value: shown[name], hint });
  const fields = [
    field("Name", "name", { value: shown.name, required: true, maxlength: 200 }),
    area("Backstory", "backstory", 6),
    area("Values", "values", 3, "What it cares about, one a line."),
    area("Boundaries", "boundaries", 3, "What it will not do, one a line."),
  ];
  const kept = { keep: `profile ${id} `, version: JSON.stringify(persona), latest };
  return h("div.card.padded", form({ fields, submit: "Save", save, ...kept }));
}

async function yamlForm({ id }) {
  const path = at`api/entities/${id}/yaml`;
  const { text, version, from_file } = await get(path);
  const fields = field("Declaration", "text", {
    tag: "textarea.mono",
    rows: 20,
    value: text,
    spellcheck: "false",
    wrap: "off",
    hint: prose("`grants` are those in force. Comments are not kept. Write a secret as `${NAME}`."),
  });
  const save = (given) => send("PUT", path, given).then(saved);
  const kept = { keep: `profile ${id} yaml`, version, latest: () => get(path) };
  return [
    from_file && notice("plain", "It was declared in a file. Applying that file again keeps what you save here."),
    h("div.card.padded", form({ fields, submit: "Save", save, ...kept })),
  ];
}

function remove({ id, name }) {
  async function save({ purge }) {
    await send("DELETE", at`api/entities/${id}`, undefined, { purge: Boolean(purge) });
    location.hash = "#/fleet";
  }
  const consequence =
    "Its open turns are cancelled. Its history and its folder stay, for when the id is declared again.";
  confirm(`Delete ${name}?`, consequence, "Delete", save, checkbox("Erase those too, for good", "purge"));
}
