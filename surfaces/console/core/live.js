// A part of a page that follows the fleet.

import { fill, h, redraw } from "./dom.js";
import { notice, prose } from "./widgets.js";

let pointer = null;
addEventListener("pointermove", (event) => (pointer = event.pointerType === "touch" ? null : [event.x, event.y]));
document.documentElement.addEventListener("pointerleave", () => (pointer = null));

const rowUnderPointer = () => pointer && document.elementFromPoint(pointer[0], pointer[1])?.closest("[data-key]");
const standing = (row) => row && `${row.dataset.key} ${Math.round(row.getBoundingClientRect().top)}`;

/**
 * Shows `draw(await load())`, again every few seconds while it is in view and no text in it is selected,
 * and at once on `refresh()`. News that would move the row under the pointer waits until the pointer leaves.
 * The first failure is the page's. After that, the last answer stays, with a warning.
 */
export async function live(signal, load, draw, seconds = 3) {
  const problem = h("div.problem.floating", { role: "status" });
  const content = h("div.stack");
  let shown, held, timer;
  let latest = 0;

  function show(data, mayMove) {
    const minute = Math.floor(Date.now() / 60_000); // relative times age
    const state = JSON.stringify([data, minute]);
    held = null;
    fill(problem);
    if (state === shown?.state) return;
    const row = mayMove ? null : rowUnderPointer();
    const before = row?.querySelector("a, button") && standing(row);
    redraw(content, draw(data));
    if (before && before !== standing(rowUnderPointer())) {
      redraw(content, draw(shown.data));
      fill(problem, notice("plain", "There is news. It waits until you point elsewhere, so that nothing moves."));
      held = { data };
    } else shown = { state, data };
  }

  function later() {
    const isSelected = () => !getSelection().isCollapsed && content.contains(getSelection().anchorNode);
    if (!signal.aborted)
      timer = setTimeout(() => (document.hidden || isSelected() ? later() : update(false)), seconds * 1000);
  }

  async function update(mayMove) {
    if (signal.aborted) return;
    clearTimeout(timer);
    const mine = ++latest;
    try {
      const data = await load();
      if (mine !== latest) return;
      if (mayMove || !content.matches(":active")) show(data, mayMove); // a button replaced in mid-press gets no click
    } catch (error) {
      if (mine !== latest) return;
      fill(problem, notice("warn", prose(error.message), " What you see may be out of date."));
    }
    later();
  }

  show(await load(), true);
  later();
  addEventListener("pointermove", () => held && !rowUnderPointer() && show(held.data, true), { signal });
  return { node: h("div.stack", content, problem), refresh: () => update(true) };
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
