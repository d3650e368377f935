// The Entities, a page at a time. The bridge does the searching, so the fleet's size does not matter here.

import { at, get, send, withQuery } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { count, dollars, number, spending } from "../core/format.js";
import { confirm, field, formDialog } from "../core/forms.js";
import { icon } from "../core/icons.js";
import { live, searchBox } from "../core/live.js";
import { avatar, button, empty, heading, notice, prose, stateBadge } from "../core/widgets.js";

const PAGE = 50;

export default async function fleetPage({ me, query, signal }) {
  const isOperator = me.role === "operator";
  let search = query.get("search") ?? "";
  let cursors = []; // the last id of each page before this one
  const totals = h("dl.totals");

  async function load() {
    const skipped = cursors.length * PAGE;
    const found = await get("api/entities", { limit: PAGE + 1, after: cursors.at(-1), search });
    const entities = found.entities.slice(0, PAGE);
    const overview = isOperator && (await get("api/overview", { entities: entities.map(({ id }) => id).join() }));
    return { entities, total: found.total, more: found.entities.length > PAGE, skipped, overview, search };
  }

  function turnTo(pages) {
    cursors = pages;
    return table.refresh();
  }

  function draw({ entities, total, more, skipped, overview }) {
    if (overview) drawTotals(totals, overview);
    const before = cursors;
    return [
      overview.paused &&
        notice(
          "warn",
          "The fleet is paused: messages wait, and no model is called. ",
          button("Resume the fleet", () => send("POST", "api/resume").then(table.refresh), "small"),
        ),
      overview.queue && notice("warn", overview.queue),
      entities.length ? entityTable(entities, overview) : nobody(search, isOperator),
      total > 0 &&
        h(
          "div.toolbar",
          h(
            "small.lead",
            total > PAGE
              ? `${number(skipped + 1)}–${number(skipped + entities.length)} of ${number(total)}`
              : count(total, "Entity", "Entities"),
          ),
          skipped > 0 && button("Previous", () => turnTo(before.slice(0, -1))),
          more && button("Next", () => turnTo([...before, entities.at(-1).id])),
        ),
    ];
  }

  function onSearch(text) {
    search = text;
    history.replaceState(null, "", withQuery("#/fleet", { search }));
    turnTo([]);
  }

  const pause = () =>
    confirm(
      "Pause the whole fleet?",
      "No model call begins. Messages wait, and every active goal is paused.",
      "Pause",
      () => send("POST", "api/pause").then(table.refresh),
    );

  const table = await live(signal, load, draw, 5);
  return [
    heading(
      "Fleet",
      isOperator ? "Every Entity, awake or asleep." : "The Entities that your token reaches.",
      isOperator && [button("Pause all", pause), button([icon("plus"), "New Entity"], create, "primary")],
    ),
    isOperator && totals,
    searchBox("Search by name or id", search, onSearch),
    table.node,
  ];
}

function drawTotals(node, { total, awake, spend }) {
  const figures = {
    Entities: number(total),
    Awake: number(awake),
    "Spent today": spend.tokens && !spend.usd ? "No price" : dollars(spend.usd),
    "Tokens today": number(spend.tokens),
  };
  fill(
    node,
    Object.entries(figures).map(([name, value]) => h("div.card", h("dt", name), h("dd", value))),
  );
}

function entityTable(entities, overview) {
  const columns = overview ? ["Entity", "State", "Node", "Today", "Why silent"] : ["Entity", "State"];
  const details = (entity, { spend = null, reasons = [] } = {}) => [
    h("td.node", entity.state === "awake" && [entity.node_ip, entity.host && h("small", ` ${entity.host}`)]),
    h("td.spend", spend?.tokens > 0 && spending(spend)),
    h("td.why", reasons.map(reason)),
  ];
  const line = (entity) =>
    h(
      "tr",
      { "data-key": entity.id },
      h(
        "td",
        h(
          "a.who",
          { href: at`#/entities/${entity.id}` },
          avatar(entity),
          h("span", h("strong", entity.name), h("small", entity.id)),
        ),
      ),
      h("td", stateBadge(entity)),
      overview && details(entity, overview.entities[entity.id]),
    );
  return h(
    "div.card",
    h(
      "table.fleet",
      h(
        "thead",
        h(
          "tr",
          columns.map((name) => h("th", name)),
        ),
      ),
      h("tbody", entities.map(line)),
    ),
  );
}

function reason({ code, text }) {
  if (code === "approval") return h("p.held", text.replace(/`[^`]*`$/, ""), h("a", { href: "#/approvals" }, "Decide"));
  return h(code === "working" ? "p" : "p.held", prose(text));
}

function nobody(search, isOperator) {
  if (search) return empty("No match", `No Entity has “${search}” in its name or id.`);
  if (!isOperator) return empty("No Entities", "Your token reaches none. Ask an Operator for one that does.");
  return empty("No Entities yet", prose("Press New Entity, or declare some in files and run `populace apply FOLDER`."));
}

function create() {
  const id = field("Id", "id", {
    required: true,
    pattern: "[a-z0-9][a-z0-9_\\-]{0,63}",
    hint: "Lower-case letters, digits, - and _. It can't be changed later.",
    oninput: () => (suggesting = false),
  });
  let suggesting = true;
  function suggest({ target }) {
    const words =
      target.value
        .normalize("NFKD")
        .replace(/\p{M}/gu, "")
        .toLowerCase()
        .match(/[a-z0-9]+/g) ?? [];
    if (suggesting) id.querySelector("input").value = words.join("-").slice(0, 64);
  }
  formDialog("New Entity", {
    fields: [
      field("Name", "name", { required: true, maxlength: 200, oninput: suggest }),
      id,
      field("Backstory", "backstory", {
        tag: "textarea",
        rows: 4,
        hint: "Who it is. It starts with the fleet's model and no tools.",
      }),
    ],
    submit: "Create",
    async save({ id, name, backstory }) {
      const text = JSON.stringify({ name, personality: backstory ? { backstory } : undefined });
      await send("PUT", at`api/entities/${id}/yaml`, { text });
      location.hash = at`#/entities/${id}`;
    },
  });
}
