// Declaring an Entity, perhaps under the id of one that was deleted.

import { at, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { field, formDialog, invalid } from "../core/forms.js";

const idFor = (name) =>
  (
    name
      .normalize("NFKD")
      .replace(/\p{M}/gu, "")
      .toLowerCase()
      .match(/[a-z0-9]+/g) ?? []
  )
    .join("-")
    .slice(0, 64);

async function isDeleted(id) {
  const { entities } = await get("api/entities", { deleted: true, search: id, limit: 10_000 });
  return entities.some((entity) => entity.id === id);
}

async function restore(path, name, backstory) {
  const { revisions } = await get(`${path}/revisions`);
  await send("POST", `${path}/rollback`, { revision: revisions.findLast(({ declaration }) => declaration).number });
  const was = await get(`${path}/persona`);
  await send("PATCH", `${path}/persona`, { was, now: { ...was, name, backstory: backstory || was.backstory } });
}

export function newEntity() {
  let suggesting = true;
  const idField = field("Id", "id", {
    required: true,
    maxlength: 64,
    hint: "Lower-case letters, digits, - and _. It can't be changed later.",
    oninput() {
      suggesting = false;
      choice.hidden = choice.disabled = true;
    },
  });
  function suggest({ target }) {
    if (!suggesting) return;
    idField.querySelector("input").value = idFor(target.value);
    choice.hidden = choice.disabled = true;
  }
  const choice = h(
    "fieldset",
    { hidden: true, disabled: true },
    field("The deleted Entity", "fate", {
      required: true,
      options: [
        ["", "Choose"],
        ["restore", "Restore it, with its settings, chats and memories"],
        ["purge", "Erase it for good, and start afresh"],
      ],
    }),
  );

  async function save({ id, name, backstory, fate }) {
    if (!/^[a-z0-9][a-z0-9_-]*$/.test(id)) throw invalid("id", "Use a-z, 0-9, - and _, with a letter or digit first.");
    const path = at`api/entities/${id}`;
    const declared = { name: name.trim(), personality: backstory ? { backstory } : undefined };
    if (!(await isDeleted(id))) {
      await send("PUT", `${path}/yaml`, { text: JSON.stringify(declared) }).catch((error) => {
        throw error.status === 409 ? invalid("id", error.message) : error;
      });
    } else if (fate === "restore") await restore(path, declared.name, backstory);
    else if (fate === "purge") await send("PUT", path, declared, { purge: true });
    else {
      choice.hidden = choice.disabled = false;
      throw invalid("fate", "A deleted Entity had this id, and its chats and memories are kept.");
    }
    location.hash = at`#/entities/${id}`;
  }

  const hint = "Who it is. It starts with the fleet's model and no tools.";
  formDialog("New Entity", {
    fields: [
      field("Name", "name", { required: true, maxlength: 200, oninput: suggest }),
      idField,
      choice,
      field("Backstory", "backstory", { tag: "textarea", rows: 4, hint }),
    ],
    submit: "Create",
    save,
  });
}
