// What an Entity remembers.

import { at, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, person } from "../core/format.js";
import { checkbox, confirm, field, formDialog } from "../core/forms.js";
import { live, searchBox } from "../core/live.js";
import { badge, button, empty, facts, list, prose, row, time, toolbar } from "../core/widgets.js";

const PAGE = 50;

export default async function memoryPage({ me, entity, signal }) {
  const path = at`api/entities/${entity.id}/memories`;
  let search = "";
  let cursors = []; // the last id of each page before this one

  function turnTo(pages) {
    cursors = pages;
    return view.refresh();
  }

  const edit = ({ id, text, shared }) =>
    formDialog("Edit the memory", {
      fields: [
        field("Text", "text", { tag: "textarea", rows: 5, value: text, required: true }),
        checkbox("It may be recalled with anyone", "shared", shared),
      ],
      submit: "Save",
      save: ({ text, shared }) => send("PATCH", `${path}/${id}`, { text, shared: Boolean(shared) }).then(view.refresh),
    });

  const forget = ({ id, text }) =>
    confirm("Forget this?", text, "Forget", () => send("DELETE", `${path}/${id}`).then(view.refresh));

  const line = (memory) =>
    row(
      memory.id,
      [
        h("p.text", memory.text),
        facts(time(memory.saved_at), `with ${person(memory.person, me)}`, memory.shared && badge("shared", "accent")),
      ],
      me.role === "operator" && button("Edit", () => edit(memory)),
      button("Forget", () => forget(memory), "risky"),
    );

  function draw({ memories, total }) {
    const [page, before] = [memories.slice(0, PAGE), cursors];
    const none = search
      ? empty("No match", `No memory is about “${search}”.`)
      : empty("No memories", prose(`With the \`memory\` tool, ${entity.name} keeps what it is asked to remember.`));
    return [
      page.length ? list(page.map(line)) : none,
      total > 0 &&
        toolbar(
          h("small", `${count(total, "memory", "memories")} in all`),
          before.length > 0 && button("Newer", () => turnTo(before.slice(0, -1))),
          !search && memories.length > PAGE && button("Older", () => turnTo([...before, page.at(-1).id])),
        ),
    ];
  }

  function onSearch(text) {
    search = text;
    turnTo([]);
  }

  const load = async () => ({ search, ...(await get(path, { search, before: cursors.at(-1), limit: PAGE + 1 })) });
  const view = await live(signal, load, draw, 10);
  return [searchBox("Search the memories", "", onSearch), view.node];
}
