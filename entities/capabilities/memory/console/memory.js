// What an Entity remembers.

import { at, get, send, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { checkbox, confirm, field, formDialog, rechecked } from "../core/forms.js";
import { live, searchBox } from "../core/live.js";
import { person } from "../core/names.js";
import { Pages } from "../core/place.js";
import { badge, button, empty, facts, list, prose, row, time } from "../core/widgets.js";

const PAGE = 50;

export default async function memoryPage({ me, entity, query, signal }) {
  const path = at`api/entities/${entity.id}/memories`;
  let search = query.get("search") ?? "";
  const pages = new Pages(() => view.refresh());

  const edit = ({ id, text, shared }) =>
    formDialog("Edit the memory", {
      fields: [
        field("Text", "text", { tag: "textarea", rows: 5, value: text, required: true }),
        checkbox("It may be recalled with anyone", "shared", shared),
      ],
      submit: "Save",
      save: rechecked(
        { text },
        async () => (await get(path, { before: id + 1, limit: 1 })).memories.find((it) => it.id === id),
        ({ text, shared }) => send("PATCH", `${path}/${id}`, { text, shared: Boolean(shared) }).then(view.refresh),
      ),
    });

  const forget = ({ id, text }) =>
    confirm("Forget this?", text, "Forget", () => send("DELETE", `${path}/${id}`).then(view.refresh));

  const line = (memory) =>
    row(
      memory.id,
      [
        h("p.text", memory.text),
        facts(time(memory.saved_at), ["with ", person(memory.person, me)], memory.shared && badge("shared", "accent")),
      ],
      me.role === "operator" && button("Edit", () => edit(memory)),
      button("Forget", () => forget(memory), "risky"),
    );

  function draw({ memories, total, next }) {
    const none = search
      ? empty("No match", `No memory ${next ? "on this page " : ""}has “${search}”.`)
      : empty("No memories", prose(`With the \`memory\` tool, ${entity.name} keeps what it is asked to remember.`));
    return [
      memories.length ? list(memories.map(line)) : none,
      total > 0 && pages.footer(`${count(total, "memory", "memories")} in all`, next, ["Newer", "Older"]),
    ];
  }

  function onSearch(text) {
    search = text;
    pages.restart(withQuery(at`#/entities/${entity.id}/memory`, { search }));
  }

  const load = async () => ({
    search,
    ...(await get(path, { containing: search, before: pages.cursor, limit: PAGE })),
  });
  const view = await live(signal, load, draw, 10);
  return [searchBox("Search the memories", search, onSearch), view.node];
}
