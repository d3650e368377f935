// What the fleet has spent, by day, Entity, person and model.

import { at, get, saveAs } from "../core/api.js";
import { h } from "../core/dom.js";
import { filters } from "../core/filters.js";
import { count, dollars, number } from "../core/format.js";
import { field } from "../core/forms.js";
import { button, empty, heading, notice, section, table, totals } from "../core/widgets.js";

const DAY_MS = 86_400_000;
const MAX_ROWS = 200;
const TITLES = { day: "Day", entity: "Entity", person: "Person", model: "Model" };
const GROUPINGS = [
  "day",
  "entity",
  "person",
  "model",
  "day,entity",
  "entity,person",
  "entity,model",
  "day,entity,person,model",
];
const FIGURES = ["calls", "input_tokens", "output_tokens", "cached_tokens", "tokens", "unpriced_tokens", "usd"];

const dayOf = (ms) => new Date(ms).toISOString().slice(0, 10);
const sum = (rows, key) => rows.reduce((total, row) => total + row[key], 0);
const price = (spent) => (spent.unpriced_tokens && !spent.usd ? "No price" : dollars(spent.usd));

export default async function spendPage({ query }) {
  const wanted = {
    from: query.get("from") ?? dayOf(Date.now() - 29 * DAY_MS),
    to: query.get("to") ?? dayOf(Date.now()),
    entity: query.get("entity")?.trim().toLowerCase(),
    model: query.get("model"),
    by: query.get("by") ?? "entity",
  };
  const [{ rows }, daily] = await Promise.all([get("api/spend", wanted), get("api/spend", { ...wanted, by: "day" })]);
  const keys = wanted.by.split(",");
  const all = Object.fromEntries(FIGURES.map((key) => [key, sum(daily.rows, key)]));
  const measure = all.usd > 0 ? "usd" : "tokens";
  if (keys[0] !== "day") rows.sort((a, b) => b.usd - a.usd || b.tokens - a.tokens);

  const fields = [
    field("From", "from", { type: "date", value: wanted.from, required: true }),
    field("To", "to", { type: "date", value: wanted.to, required: true }),
    field("Group by", "by", {
      value: wanted.by,
      options: GROUPINGS.map((by) => [
        by,
        by
          .split(",")
          .map((key) => TITLES[key])
          .join(", "),
      ]),
    }),
    field("Entity", "entity", { value: wanted.entity, placeholder: "All, or an id" }),
    field("Model", "model", { value: wanted.model, placeholder: "All" }),
  ];
  const download = button("Download CSV", () => saveAs(`spend-${wanted.from}-${wanted.to}.csv`, csv(keys, rows)));
  return [
    heading("Spend", "Days are counted in UTC.", download),
    filters("#/spend", fields, (values) => get("api/spend", { ...values, by: "day" })),
    totals({
      Spent: price(all),
      Tokens: number(all.tokens),
      "Of those, with no price": number(all.unpriced_tokens),
      "Model calls": number(all.calls),
    }),
    rows.length
      ? [
          section(measure === "usd" ? "Dollars a day" : "Tokens a day", chart(daily, measure)),
          spendTable(keys, rows.slice(0, MAX_ROWS)),
          rows.length > MAX_ROWS &&
            notice("plain", `The CSV has all ${count(rows.length, "row")}. These are the first ${MAX_ROWS}.`),
        ]
      : empty("Nothing was spent", "No model call falls within these days and filters."),
  ];
}

function spendTable(keys, rows) {
  function cell(row, key) {
    if (key === "entity" && row.entity) return h("a", { href: at`#/entities/${row.entity}` }, row.entity);
    return (key === "person" ? row.name || row.person : row[key]) || "unknown";
  }
  return table(
    "Spend",
    [...keys.map((key) => TITLES[key]), "Calls", "Tokens in", "Tokens out", "Dollars"],
    rows.map((row) => [
      ...keys.map((key) => cell(row, key)),
      ...[row.calls, row.input_tokens, row.output_tokens].map(number),
      price(row),
    ]),
    keys.length,
  );
}

function chart({ rows, first_day, day: last_day }, measure) {
  const spent = new Map(rows.map((row) => [row.day, row[measure]]));
  const most = Math.max(...spent.values());
  const shown = measure === "usd" ? dollars : number;
  const start = Math.max(Date.parse(first_day), Date.parse(last_day) - 400 * DAY_MS);
  const bars = [];
  for (let ms = start; ms <= Date.parse(last_day); ms += DAY_MS) {
    const value = spent.get(dayOf(ms)) ?? 0;
    const bar = h("i", { title: `${dayOf(ms)}: ${shown(value)}` });
    bar.style.setProperty("--share", most ? value / most : 0);
    bars.push(bar);
  }
  const label = `A bar for each day. The highest is ${shown(most)}. Group by day for the figures.`;
  return h(
    "div.card.padded.chart",
    { role: "img", "aria-label": label },
    h("small", shown(most)),
    h("div.bars", bars),
    h("div.ends", h("small", dayOf(start)), h("small", last_day)),
  );
}

/** A spreadsheet would run a text that starts like a formula, and people choose their own names. */
function csv(keys, rows) {
  const columns = [...keys.flatMap((key) => (key === "person" ? [key, "name"] : key)), ...FIGURES];
  const cell = (value) =>
    typeof value === "number" ? value : `"${(value ?? "").replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const lines = [columns, ...rows.map((row) => columns.map((column) => cell(row[column])))];
  return `\ufeff${lines.map((line) => line.join(",")).join("\r\n")}\r\n`;
}
