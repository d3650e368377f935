// Keeps the reader's place while a conversation grows.

import { h } from "../core/dom.js";

const NEAR_END_PX = 40;

/**
 * Follows the end unless the reader has scrolled up. With `back`, it first holds the view that many pixels
 * above the end, until the reader moves it.
 */
export function scrolling(signal, back, content) {
  let following = !back;
  let top = 0;
  function onscroll() {
    const atEnd = node.scrollHeight - node.scrollTop - node.clientHeight < NEAR_END_PX;
    following = atEnd || (following && node.scrollTop >= top);
    top = node.scrollTop;
  }
  const node = h("div.scroller", { onscroll, tabindex: 0, role: "group", "aria-label": "History" }, content);
  const observer = new ResizeObserver(() => {
    if (back || following) node.scrollTop = node.scrollHeight - back;
  });
  observer.observe(content);
  observer.observe(node);
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, () => (back = 0), { signal });
  signal.addEventListener("abort", () => observer.disconnect());
  return node;
}
