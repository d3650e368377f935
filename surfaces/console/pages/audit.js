// Who changed what, the newest first.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { argumentLines, moment } from "../core/format.js";
import { filters } from "../core/filters.js";
import { field } from "../core/forms.js";
import { live } from "../core/live.js";
import { Pages } from "../core/place.js";
import { badge, empty, facts, list, row } from "../core/widgets.js";

const PAGE = 50;
const FILTERS = [
  ["Action", "action", "grant, or grant.added"],
  ["Subject", "subject", "sandbox"],
  ["Entity", "entity", "Its id"],
  ["By", "author", "A name or an id"],
];

const shown = (value) => (value.constructor === Object ? argumentLines(value) : JSON.stringify(value));
const side = (name, value) => value != null && [h("dt", name), h("dd.text.mono", shown(value) || "not set")];

const line = ({ number, at, author_name, action, subject_name, entity, before, after }) =>
  row(number, [
    h("div.title", badge(action), h("strong", subject_name), entity && entity !== subject_name && `of ${entity}`),
    facts(moment(at), author_name && `by ${author_name}`),
    h("dl.terms", side("Before", before), side("After", after)),
  ]);

export default async function auditPage({ query, signal }) {
  const wanted = Object.fromEntries(FILTERS.map(([, name]) => [name, query.get(name)]));
  const pages = new Pages(() => view.refresh());

  function draw({ records }) {
    const page = records.slice(0, PAGE);
    return [
      page.length ? list(page.map(line)) : empty("No records", "No change matches."),
      pages.footer("Secrets are masked.", records.length > PAGE && page.at(-1).number, ["Newer", "Older"]),
    ];
  }

  const view = await live(
    signal,
    () => get("api/audit", { ...wanted, before: pages.cursor, limit: PAGE + 1 }),
    draw,
    10,
  );
  const fields = FILTERS.map(([label, name, placeholder]) => field(label, name, { value: wanted[name], placeholder }));
  return [filters("#/settings/audit", fields, (values) => get("api/audit", { ...values, limit: 1 })), view.node];
}
