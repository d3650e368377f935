// A part of a page that follows the fleet.

import { fill, h, redraw } from "./dom.js";
import { notice, prose } from "./widgets.js";

/**
 * Shows `draw(await load())`, again every few seconds while it is in view and no text in it is selected,
 * and at once on `refresh()`.
 * The first failure is the page's. After that, the last answer stays under a warning.
 */
export async function live(signal, load, draw, seconds = 3) {
  const problem = h("div.problem");
  const content = h("div.stack");
  let shown, timer;
  let latest = 0;

  function show(data) {
    const minute = Math.floor(Date.now() / 60_000); // relative times age
    const state = JSON.stringify([data, minute]);
    if (state !== shown) redraw(content, draw(data));
    shown = state;
  }

  function later() {
    const isSelected = () => !getSelection().isCollapsed && content.contains(getSelection().anchorNode);
    if (!signal.aborted)
      timer = setTimeout(() => (document.hidden || isSelected() ? later() : refresh()), seconds * 1000);
  }

  async function refresh() {
    if (signal.aborted) return;
    clearTimeout(timer);
    const mine = ++latest;
    try {
      const data = await load();
      if (mine !== latest) return;
      if (!content.matches(":active")) show(data); // a button replaced in mid-press gets no click
      fill(problem);
    } catch (error) {
      if (mine !== latest) return;
      fill(problem, notice("warn", prose(error.message), " What you see may be out of date."));
    }
    later();
  }

  show(await load());
  later();
  return { node: h("div.stack", problem, content), refresh };
}

/** A search box that waits for a pause in the typing. */
export function searchBox(label, value, onSearch) {
  let timer;
  function oninput({ target }) {
    clearTimeout(timer);
    timer = setTimeout(() => target.isConnected && onSearch(target.value.trim()), 150);
  }
  return h("input", { type: "search", placeholder: label, "aria-label": label, maxlength: 200, value, oninput });
}
