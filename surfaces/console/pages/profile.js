// Who an Entity is. A Player edits its persona, and an Operator also the whole declaration.

import { at, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { lines } from "../core/format.js";
import { checkbox, confirm, field, form } from "../core/forms.js";
import { reload } from "../core/router.js";
import { button, notice, prose, toast, toolbar } from "../core/widgets.js";

const SAVED = "Saved. It holds from the next turn.";

export default async function profilePage({ me, entity, rest }) {
  if (me.role !== "operator") return personaForm(entity);
  const source = await get(at`api/entities/${entity.id}/yaml`);
  const here = at`#/entities/${entity.id}/profile`;
  const asYaml = rest[0] === "yaml";
  return [
    toolbar(
      asYaml
        ? "Every setting, without what templates and defaults add."
        : "Who it is. Its model, budget and the rest are in the YAML.",
      h("a.button", { href: asYaml ? here : `${here}/yaml` }, asYaml ? "Edit as a form" : "Edit as YAML"),
      button("Delete", () => remove(entity), "risky"),
    ),
    source.from_file &&
      notice("plain", prose("It was declared in a file. Applying that file again keeps what you save here.")),
    asYaml ? yamlForm(entity, source) : personaForm(entity),
  ];
}

function personaForm({ id, name, declaration }) {
  const shown = {
    name,
    backstory: declaration?.personality?.backstory ?? "",
    values: declaration?.values?.join("\n") ?? "",
    boundaries: declaration?.boundaries?.join("\n") ?? "",
  };
  /** Only what was edited is written, so the rest still follows its template and others' changes. */
  async function save(given) {
    const declared = (await get(at`api/entities/${id}`)).declaration ?? {};
    if (given.name !== shown.name) declared.name = given.name;
    if (given.backstory !== shown.backstory)
      declared.personality = { ...declared.personality, backstory: given.backstory };
    for (const key of ["values", "boundaries"]) if (given[key] !== shown[key]) declared[key] = lines(given[key]);
    await send("PUT", at`api/entities/${id}`, declared);
    toast(SAVED);
    reload();
  }
  const fields = [
    field("Name", "name", { value: shown.name, required: true, maxlength: 200 }),
    field("Backstory", "backstory", { tag: "textarea", rows: 6, value: shown.backstory }),
    field("Values", "values", {
      tag: "textarea",
      rows: 3,
      value: shown.values,
      hint: "What it cares about, one a line.",
    }),
    field("Boundaries", "boundaries", {
      tag: "textarea",
      rows: 3,
      value: shown.boundaries,
      hint: "What it will not do, one a line.",
    }),
  ];
  return h("div.card.padded", form({ fields, submit: "Save", save }));
}

function yamlForm({ id }, { text, version }) {
  async function save(given) {
    ({ version } = await send("PUT", at`api/entities/${id}/yaml`, { text: given.text, version }));
    toast(SAVED);
  }
  const hint = prose("Comments are not kept. Write a secret as `${NAME}`.");
  const fields = field("Declaration", "text", {
    tag: "textarea.mono",
    rows: 20,
    value: text,
    spellcheck: "false",
    wrap: "off",
    hint,
  });
  return h("div.card.padded", form({ fields, submit: "Save", save }));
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
