// Builds the page's nodes. A string is always text: nothing in the console parses HTML.

const PROPERTIES = new Set(["value", "checked", "selected"]);

const nodesOf = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h("a.button", {href, onclick}, "Open")`. The attributes may be left out, and empty children are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) node.className = classes.join(" ");
  if (tag === "button") node.type = "button";
  if (tag === "pre") node.tabIndex = 0; // it may scroll
  node.append(...nodesOf(children));
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (PROPERTIES.has(name)) node[name] = value;
    else node.setAttribute(name, value === true ? "" : value);
  }
  return node;
}

export function fill(parent, ...children) {
  parent.replaceChildren(...nodesOf(children));
  return parent;
}

/** Fills again, and keeps the focus, what is unfolded and what is scrolled. A row's `data-key` tells it from others. */
export function redraw(parent, ...children) {
  const before = new Map();
  for (const [identity, node] of identified(parent)) {
    const isOpen = node.matches("details[open]");
    before.set(identity, [node === document.activeElement, isOpen, node.scrollLeft, node.scrollTop]);
  }
  fill(parent, children);
  for (const [identity, node] of identified(parent)) {
    const [hadFocus, wasOpen, left, top] = before.get(identity) ?? [];
    if (wasOpen) node.open = true;
    if (left || top) node.scrollTo(left, top);
    if (hadFocus) node.focus({ preventScroll: true });
  }
}

/** A control is known by its row and its place there, since its label may change, as from Pause to Resume. */
function* identified(parent) {
  const counts = new Map();
  for (const node of parent.querySelectorAll("a, button, details, summary, [tabindex]")) {
    const kind = `${node.closest("[data-key]")?.dataset.key} ${node.tagName}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    yield [`${kind} ${counts.get(kind)}`, node];
  }
}
