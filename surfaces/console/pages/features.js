// What works here, and what each capability lacks if it can't.

import { get, ifMissing } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { live } from "../core/live.js";
import { badge, facts, heading, notice, prose, section, time, toolbar } from "../core/widgets.js";

const STATUSES = {
  configured: ["configured", "good"],
  ready: ["ready", "good"],
  partly: ["works in part", "warn"],
  unchecked: ["not checked", "plain"],
  lacking: ["can't work", "bad"],
  off: ["off", "plain"],
};
const GROUPS = {
  lacking: "Needs something",
  partly: "Works in part",
  unchecked: "Not checked",
  ready: "Ready",
  off: "Switched off",
};

export default async function featuresPage({ entity, signal }) {
  async function load() {
    const [features, { bots }] = await Promise.all([
      get("api/features", { entity: entity?.id }),
      get("api/bots").catch(ifMissing({ bots: [] })),
    ]);
    return { ...features, bots: bots.filter((bot) => !entity || bot.entities.includes(entity.id)) };
  }
  function draw({ model, families, bots }) {
    const group = ([status, title]) => {
      const cards = families.filter((family) => family.status === status).map((family) => card(family, entity));
      return cards.length > 0 && section(title, h("div.tiles", cards));
    };
    return [
      section(
        "Model and bots",
        h("div.tiles", card(model.lacks ? model : { ...model, status: "configured" }), bots.map(botCard)),
      ),
      Object.entries(GROUPS).map(group),
    ];
  }
  const { node } = await live(signal, load, draw, 15);
  return [
    entity
      ? toolbar(`What works with ${entity.name}'s settings, as checked on the bridge's node.`)
      : heading("Features", "What works with the fleet's defaults, as checked on the bridge's node."),
    node,
  ];
}

function card({ name, summary, status, lacks, switch: setting, extra, tools, granted }, entity) {
  const holders = entity ? ["Not granted", "Granted"] : ["Granted to nobody", "In use"];
  return h(
    "article.card.tile",
    { "aria-label": name },
    h("div.title", h("h3.lead", name), badge(...STATUSES[status])),
    h("p", prose(summary)),
    lacks && notice(status === "off" || status === "unchecked" ? "plain" : "warn", prose(lacks)),
    status === "off" && h("p.muted", "Turn it on with ", h("code", `${setting}: true`), "."),
    facts(
      granted !== null && holders[Number(granted)],
      tools.length > 0 && h("span", { title: tools.join(", ") }, count(tools.length, "tool")),
      extra && h("span", "Extra: ", h("code", extra)),
    ),
  );
}

function botCard(bot) {
  return h(
    "article.card.tile",
    h(
      "div.title",
      h("h3.lead", bot.username ?? bot.name),
      bot.healthy ? badge("connected", "good") : badge("unhealthy", "bad"),
    ),
    h("p", `A ${bot.platform} bot for ${bot.entities.join(", ")}.`),
    [bot.problem, bot.undelivered].map((text) => text && notice("warn", prose(text))),
    bot.strangers.length > 0 &&
      h("p.muted", `Turned away: ${bot.strangers.map(({ name, person }) => `${name} (${person})`).join(", ")}`),
    facts(bot.heard_at && ["Heard from ", time(bot.heard_at)], bot.outbox > 0 && `${bot.outbox} to send`),
  );
}
