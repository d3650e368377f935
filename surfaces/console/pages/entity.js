// One Entity: its name, its state and what holds it up, above the tab that is open.

import { at, get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { spending } from "../core/format.js";
import { live } from "../core/live.js";
import { ENTITY_TABS } from "../core/navigation.js";
import { choose, render, tabs } from "../core/router.js";
import { avatar, button, facts, notice, prose, stateBadge } from "../core/widgets.js";

const SHOWN_IN_PLACE = ["working", "approval", "place"];

export default async function entityPage({ me, rest: [id = "", name, ...rest], query, signal }) {
  const tab = choose(me, ENTITY_TABS, name);
  const path = at`api/entities/${id}`;
  const isOperator = me.role === "operator";
  let entity;

  async function load() {
    const [found, overview] = await Promise.all([
      get(path),
      isOperator && get("api/overview", { entities: id }).catch(() => null),
    ]);
    entity = found;
    return { ...found, ...overview?.entities?.[id], fleetPaused: overview?.paused };
  }

  const order = (verb) => () => send("POST", `${path}/${verb}`).then(header.refresh);

  const draw = (it) => [
    h(
      "header.heading.entity",
      avatar(it),
      h(
        "div.lead",
        h("div.title", h("h1", it.name), stateBadge(it)),
        facts(h("code", it.id), it.spend?.tokens > 0 && `${spending(it.spend)} today`),
      ),
      isOperator &&
        !it.fleetPaused &&
        (it.paused ? button("Resume", order("resume")) : button("Pause", order("pause"))),
    ),
    it.reasons?.filter(({ code }) => !SHOWN_IN_PLACE.includes(code)).map(({ text }) => notice("warn", prose(text))),
  ];

  const header = await live(signal, load, draw);
  const content = await render(tab, { me, entity, rest, query, signal });
  return [header.node, tabs(me, ENTITY_TABS, tab, at`#/entities/${id}`), content];
}
