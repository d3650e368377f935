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

/** Fills again, and keeps the focus and what is unfolded. A row's `data-key` tells it from its neighbours. */
export function redraw(parent, ...children) {
  const identity = (node) =>
    `${node.closest("[data-key]")?.dataset.key} ${node.tagName} ${node.getAttribute("href") ?? node.textContent}`;
  const focused = parent.contains(document.activeElement) && identity(document.activeElement);
  const open = new Set([...parent.querySelectorAll("details[open] > summary")].map(identity));
  fill(parent, children);
  for (const node of parent.querySelectorAll("a, button, summary")) {
    if (open.has(identity(node))) node.parentElement.open = true;
    if (identity(node) === focused) node.focus({ preventScroll: true });
  }
}
