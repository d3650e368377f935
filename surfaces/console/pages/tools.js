// An Entity's grants: three sections, and one button that replaces the whole set.

import { at, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { form } from "../core/forms.js";
import { reload } from "../core/router.js";
import { badge, button, prose, section, toast, toolbar } from "../core/widgets.js";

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

export default async function toolsPage({ entity }) {
  const path = at`api/entities/${entity.id}/tools`;
  const response = await request("GET", path);
  const view = await response.json();
  let etag = response.headers.get("ETag");
  const state = h("small");

  async function save(_, data) {
    const body = { grants: [...data.getAll("grant"), ...view.locked] };
    const saved = await request("PUT", path, { body, headers: { "If-Match": etag } }).catch((error) => {
      if (error.status === 412) state.replaceChildren(button("Read them again", reload));
      throw error;
    });
    etag = saved.headers.get("ETag");
    state.replaceChildren();
    toast("Tools saved.");
  }

  const fields = KINDS.map(({ key, title, none }) => {
    const options = optionsOf(view, key).map((option) => choice(option, view));
    return section(title, options.length ? h("div.choices", options) : h("p.muted", none()));
  });
  const node = form({ fields, submit: "Save tools", save, beside: state });
  node.classList.add("sticky");
  node.addEventListener("change", () => state.replaceChildren("Not saved yet"));
  return [toolbar(`Tick what ${entity.name} may use. It never sees a tool that is not granted.`), node];
}

/** What is held but not on offer, such as one tool of a server, is listed too. Saving would otherwise revoke it. */
function optionsOf({ grants, available }, key) {
  const offered = new Set(available[key].map(({ grant }) => grant));
  const others = grants.filter((grant) => kindOf(grant) === key && !offered.has(grant));
  return [...available[key], ...others.map((grant) => ({ grant, name: grant, tools: [], enabled: true }))];
}

function choice({ grant, name, description, tools, enabled }, { grants, locked }) {
  const isLocked = locked.includes(grant);
  return h(
    "label.choice",
    { title: tools.join(", ") || null },
    h("input", {
      type: "checkbox",
      name: "grant",
      value: grant,
      checked: grants.includes(grant),
      disabled: isLocked,
      "aria-label": name,
    }),
    h(
      "span.lead",
      h("span.title", h("strong", name), isLocked && badge("locked"), !enabled && badge("off in its settings", "warn")),
      h("small", isLocked ? "Only an Operator can change this." : description),
    ),
  );
}
