// The Entities, a page at a time. The bridge does the searching, so the fleet's size does not matter here.

import { at, get, send, withQuery } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, dollars, number, spending } from "../core/format.js";
import { confirm } from "../core/forms.js";
import { icon } from "../core/icons.js";
import { live, searchBox } from "../core/live.js";
import { Pages } from "../core/place.js";
import { avatar, button, empty, heading, notice, prose, stateBadge, totals } from "../core/widgets.js";
import { newEntity } from "./new-entity.js";

const PAGE = 50;

export default async function fleetPage({ me, query, signal }) {
  const isOperator = me.role === "operator";
  let search = query.get("search") ?? "";
  const pages = new Pages(() => table.refresh());
  const figures = h("div");

  async function load() {
    const skipped = pages.number * PAGE;
    const found = await get("api/entities", { limit: PAGE + 1, after: pages.cursor, search });
    const entities = found.entities.slice(0, PAGE);
    const overview = isOperator && (await get("api/overview", { entities: entities.map(({ id }) => id).join() }));
    return { entities, total: found.total, more: found.entities.length > PAGE, skipped, overview, search };
  }

  function draw({ entities, total, more, skipped, overview }) {
    if (overview) figures.replaceChildren(fleetTotals(overview));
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
        pages.footer(
          total > PAGE
            ? `${number(skipped + 1)}–${number(skipped + entities.length)} of ${number(total)}`
            : count(total, "Entity", "Entities"),
          more && entities.at(-1).id,
        ),
    ];
  }

  function onSearch(text) {
    search = text;
    pages.restart(withQuery("#/fleet", { search }));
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
      isOperator && [button("Pause all", pause), button([icon("plus"), "New Entity"], newEntity, "primary")],
    ),
    isOperator && figures,
    searchBox("Search by name or id", search, onSearch),
    table.node,
  ];
}

function fleetTotals({ total, awake, spend }) {
  return totals({
    Entities: number(total),
    Awake: number(awake),
    "Spent today": spend.tokens && !spend.usd ? "No price" : dollars(spend.usd),
    "Tokens today": number(spend.tokens),
  });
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
