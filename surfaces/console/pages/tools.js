// An Entity's grants: three sections, and one button that replaces the whole set.

import { at, get, request } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { words } from "../core/format.js";
import { blame, field, form } from "../core/forms.js";
import { badge, prose, reload, section, toast, toolbar } from "../core/widgets.js";

const KINDS = [
  { key: "builtin", title: "Built in", none: () => "There are none that you may grant." },
  {
    key: "mcp_servers",
    title: "MCP servers",
    none: () => ["None is registered. Add one in ", h("a", { href: "#/settings/servers" }, "Settings"), "."],
  },
  {
    key: "skills",
    title: "Skills",
    none: () =>
      prose("There are none yet. A skill is a file, `skills/<name>/SKILL.md`, applied with the fleet's others."),
  },
];

const kindOf = (grant) => ({ mcp: "mcp_servers", skill: "skills" })[grant.split(":")[0]] ?? "builtin";
const isNarrow = (grant) => /^entity:|^mcp:.*\//.test(grant);
const covers = (wide, { grant, tools }) =>
  wide.grant !== grant &&
  (grant.startsWith(`${wide.grant}/`) ||
    (tools.length > 0 && wide.tools.length > tools.length && tools.every((tool) => wide.tools.includes(tool))));

export default async function toolsPage({ me, entity }) {
  const base = at`api/entities/${entity.id}`;
  async function read() {
    const response = await request("GET", `${base}/tools`);
    const view = await response.json();
    return { ...view, version: response.headers.get("ETag"), text: `grants: ${view.grants.join(", ") || "none"}` };
  }
  const [view, history] = await Promise.all([read(), me.role === "operator" && get(`${base}/revisions`)]);
  const earlier = (history.revisions ?? []).flatMap(({ grants }) => grants).filter(isNarrow);
  const options = optionsOf(view, earlier);
  const choices = options.map((option) => choice(option, view));

  async function save({ version, more }, data) {
    const grants = [...data.getAll("grant"), ...words(more), ...view.locked];
    const saving = request("PUT", `${base}/tools`, { body: { grants }, headers: { "If-Match": version } });
    await (more.trim() ? saving.catch(blame("more")) : saving);
    const idle = options.filter(({ grant, enabled }) => !enabled && grants.includes(grant)).map(({ name }) => name);
    if (idle.length)
      toast(`Tools saved. Switched off in its settings, and so of no use yet: ${idle.join(", ")}.`, "warn");
    else toast("Tools saved.");
    reload();
  }

  function showCovered() {
    for (const each of choices) each.coverBy(choices.find((wide) => wide.isTicked() && covers(wide, each)));
  }

  const sections = KINDS.map(({ key, title, none }) => {
    const nodes = choices.filter(({ grant }) => kindOf(grant) === key).map(({ node }) => node);
    return section(title, nodes.length ? h("div.choices", nodes) : h("p.muted", none()));
  });
  const hint = prose("`entity:<id>` lets it talk to another Entity, and `mcp:<server>/<tool>` gives one tool.");
  const fields = [h("div.stack", { onchange: showCovered }, sections), field("More grants", "more", { hint })];
  showCovered();
  const kept = { keep: `tools ${entity.id}`, version: view.version, latest: read };
  const node = form({ fields, submit: "Save tools", save, ...kept });
  node.classList.add("sticky");
  return [toolbar(`Tick what ${entity.name} may use. It never sees a tool that is not granted.`), node];
}

/** What is or was held but is not on offer, such as one tool of a server, is listed too. */
function optionsOf({ grants, available }, earlier) {
  const offered = Object.values(available).flat();
  const others = [...new Set([...grants, ...earlier])].filter((grant) => !offered.some((it) => it.grant === grant));
  return [...offered, ...others.sort().map((grant) => ({ grant, name: grant, tools: [], enabled: true }))];
}

function choice({ grant, name, description, tools, enabled }, { grants, locked }) {
  const isLocked = locked.includes(grant);
  const checked = grants.includes(grant);
  const box = h("input", {
    type: "checkbox",
    name: "grant",
    value: grant,
    checked,
    disabled: isLocked,
    "aria-label": name,
  });
  const source = h("span.problem");
  const node = h(
    "label.choice",
    { title: tools.join(", ") || null },
    box,
    h(
      "span.lead",
      h(
        "span.title",
        h("strong", name),
        isLocked && badge("locked"),
        source,
        !enabled && badge("switched off", "warn"),
      ),
      h("small", isLocked ? "Only an Operator can change this." : description),
      !enabled && h("small", "It gives nothing until its settings switch it on. Features says how."),
    ),
  );
  /** A box that a wider grant ticks is disabled, and so is not saved as a grant of its own. */
  function coverBy(wide) {
    fill(source, wide && badge(`given by ${wide.name}`, "accent"));
    if (isLocked) return;
    if (wide ? !box.checked : box.disabled) box.checked = box.disabled = Boolean(wide);
  }
  return { grant, name, tools, node, coverBy, isTicked: () => box.checked && (isLocked || !box.disabled) };
}
