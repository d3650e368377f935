// What surrounds every page: the navigation, the count of open approvals, the theme and signing out.

import { get, session } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { live } from "./live.js";
import { openTo, SECTIONS } from "./navigation.js";

const THEME_KEY = "populace.theme";

export const brand = () => h("span.brand", h("img", { src: "console/styles/logo.svg", alt: "" }), "populace");

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME_KEY) ?? "";
}

/** Switching back to the system's own theme follows the system again. */
function switchTheme() {
  if (localStorage.getItem(THEME_KEY)) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
  applyTheme();
}

export const iconButton = (name, label, onclick) =>
  h("button.icon", { title: label, "aria-label": label, onclick }, icon(name));

export function shell(me, signal) {
  const main = h("main", { tabindex: 0 });
  const links = new Map(
    openTo(me, SECTIONS).map(({ page, title }) => [page, h("a", { href: `#/${page}` }, icon(page), title)]),
  );
  if (links.has("approvals")) {
    const count = ({ approvals }) => (links.get("approvals").dataset.count = approvals.length || "");
    live(signal, () => get("api/approvals").catch(() => ({ approvals: [] })), count);
  }
  const node = h(
    "div.shell",
    h(
      "header.top",
      h("button.skip", { onclick: () => main.focus() }, "Skip to the page"),
      h("a.home", { href: "#/fleet" }, brand()),
    ),
    h("nav.sections", { "aria-label": "Sections" }, [...links.values()]),
    h(
      "aside.account",
      { "aria-label": "Account" },
      h("div.lead", h("strong", me.name), me.name.toLowerCase() !== me.role && h("small", me.role)),
      iconButton("theme", "Switch theme", switchTheme),
      iconButton("leave", "Sign out", () => session.end()),
    ),
    main,
  );
  function mark(current) {
    for (const [page, link] of links) link.ariaCurrent = page === current ? "page" : null;
  }
  return { node, main, mark };
}
