// Shows Markdown. The bridge parses it, one request at a time, so a quick stream skips ahead and never queues.

import { send } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { copyButton } from "../core/widgets.js";

const MAX_CHARS = 50_000;
const MAX_TEXTS = 200;
const PAUSE_MS = 80;

const waiting = new Map(); // from a node to its latest text
let working = false;

/** Text that is too long to parse, or that the bridge can't be asked about, is shown as it is. */
export function showMarkdown(node, text) {
  waiting.set(node, text.toWellFormed());
  if (!working) {
    working = true;
    queueMicrotask(work);
  }
  return node;
}

async function work() {
  while (waiting.size) {
    const batch = nextBatch();
    const { trees } = await send("POST", "api/markdown", { texts: batch.map(([, text]) => text) }).catch(() => ({}));
    batch.forEach(([node, text], index) => fill(node, trees ? trees[index].map(build) : h("p.text", text)));
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
  working = false;
}

/** The newest first, since those are in view. */
function nextBatch() {
  const batch = [];
  let room = MAX_CHARS;
  for (const [node, text] of [...waiting].reverse()) {
    if (text.length > MAX_CHARS) fill(node, h("p.text", text));
    else if (text.length > room || batch.length === MAX_TEXTS) break;
    else {
      batch.push([node, text]);
      room -= text.length;
    }
    waiting.delete(node);
  }
  return batch;
}

function build(element) {
  if (typeof element === "string") return element;
  const { tag, attributes, children } = element;
  const node = h(tag, attributes, children.map(build));
  if (tag === "a") return Object.assign(node, { target: "_blank", rel: "noopener noreferrer", title: node.href });
  if (tag === "pre") return h("div.listing", node, copyButton(node.textContent));
  return tag === "table" ? h("div.wide", { tabindex: 0 }, node) : node;
}

/** What the text says, with no markup and no blocks of code. */
export async function spoken(text) {
  const texts = [text.slice(0, MAX_CHARS).toWellFormed()];
  const { trees } = await send("POST", "api/markdown", { texts }).catch(() => ({ trees: [texts] }));
  function said(element) {
    if (typeof element === "string") return element;
    const inner = element.tag === "pre" ? "" : element.children.map(said).join("");
    return ["a", "code", "em", "s", "span", "strong"].includes(element.tag) ? inner : `${inner} `;
  }
  return trees[0].map(said).join("").trim();
}
