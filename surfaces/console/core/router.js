// Turns the address's fragment into a page.

import { Refusal } from "./api.js";
import { h } from "./dom.js";
import { openTo } from "./navigation.js";
import { button, empty, prose } from "./widgets.js";

export function address() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/);
  return { parts: path.split("/").filter(Boolean), query: new URLSearchParams(query) };
}

export { reload } from "./widgets.js";

/** The entry of `table` that `name` stands for; with no name, the first. */
export function choose(me, table, name) {
  const entry = name ? table.find(({ page }) => page === name) : table[0];
  if (!entry) throw new Refusal("The console has no such page.", 404);
  if (!openTo(me, table).includes(entry)) throw new Refusal(`A ${me.role}'s token does not open this page.`, 403);
  return entry;
}

export async function render({ folder = "pages", page }, context) {
  try {
    const module = await import(`../${folder}/${page}.js`).catch(() => {
      throw new Refusal("The fleet does not answer. Is it running?");
    });
    return await module.default(context);
  } catch (error) {
    return failure(error);
  }
}

export function failure(error) {
  if (!(error instanceof Refusal)) reportError(error);
  const title = { 403: "Not for this token", 404: "Not found" }[error.status];
  const node = empty(h("h1", title ?? "This page could not be loaded"), prose(error.message));
  node.append(
    title ? h("a.button", { href: "#/fleet" }, "Go to the fleet") : button("Try again", () => location.reload()),
  );
  return node;
}

export function tabs(me, table, current, base) {
  const link = ({ page, title }) =>
    h("a", { href: `${base}/${page}`, "aria-current": page === current.page && "page" }, title);
  return h("nav.tabs", { "aria-label": "Tabs" }, openTo(me, table).map(link));
}
