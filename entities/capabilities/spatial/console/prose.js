// Lays out the bridge's tree of Markdown on a canvas.

import { ACCENT, box, INK, MONO, MUTED, SANS, wrap, write } from "./paint.js";

const SIZE = 40;
const HEADINGS = { h1: 58, h2: 50, h3: 44, h4: SIZE, h5: SIZE, h6: SIZE };
const BLOCKS = new Set(["p", "ul", "ol", "pre", "hr", "table", "blockquote", ...Object.keys(HEADINGS)]);
const STYLES = {
  strong: { weight: 700 },
  th: { weight: 700 },
  em: { slant: "italic" },
  code: { family: MONO, color: "#a3307a" },
  a: { color: ACCENT },
  s: { isStruck: true, color: MUTED },
};

/** A column of text that grows downward from `y`, and stops at `bottom`. */
export class Column {
  isCut = false;

  constructor(pen, y, bottom) {
    this.pen = pen;
    this.y = y;
    this.bottom = bottom;
  }

  blocks(nodes, x, width, style = {}) {
    const inline = [];
    const flush = () => inline.length && this.text(inline.splice(0), x, width, style);
    for (const node of nodes) {
      if (this.isCut) return;
      if (!BLOCKS.has(node.tag)) inline.push(node);
      else {
        flush();
        this.#block(node, x, width, style);
        this.y += 18;
      }
    }
    flush();
  }

  text(nodes, x, width, style) {
    const leading = (style.size ?? SIZE) * 1.38;
    const most = Math.max(0, Math.floor((this.bottom - this.y) / leading));
    const lines = wrap(this.pen, runs(nodes, style), width, most);
    this.isCut ||= "isCut" in lines && Boolean(lines.isCut);
    for (const line of lines) {
      for (const run of line) {
        write(this.pen, run.text, x + run.x, this.y + leading / 2, run);
        if (run.isStruck) box(this.pen, run.color, x + run.x, this.y + leading / 2, run.width, 3);
      }
      this.y += leading;
    }
  }

  #block({ tag, attributes, children }, x, width, style) {
    const [pen, top] = [this.pen, this.y];
    if (tag === "ul" || tag === "ol") {
      for (const [index, item] of children.entries()) {
        if ((this.isCut ||= this.y + 56 > this.bottom)) return;
        const mark = tag === "ul" ? "•" : `${Number(attributes.start ?? 1) + index}.`;
        write(pen, mark, x + 36, this.y + 28, { font: `700 ${SIZE}px ${SANS}`, color: ACCENT, align: "right" });
        this.blocks(item.children, x + 54, width - 54, style);
      }
    } else if (tag === "pre") {
      this.y += 14;
      this.text(children, x + 22, width - 44, { family: MONO, size: 31 });
      box(pen, "#4f56d914", x, top, width, (this.y += 14) - top, 14);
    } else if (tag === "blockquote") {
      this.blocks(children, x + 32, width - 32, { ...style, color: MUTED });
      box(pen, "#c6c8d4", x, top, 7, (this.y -= 18) - top, 3);
    } else if (tag === "hr") box(pen, "#e1e2e9", x, (this.y += 10), width, 3);
    else if (tag === "table") for (const row of children.flatMap((part) => part.children)) this.#row(row, x, width);
    else this.text(children, x, width, tag in HEADINGS ? { ...style, size: HEADINGS[tag], weight: 700 } : style);
  }

  #row({ children: cells }, x, width) {
    if (this.isCut) return;
    const [top, each] = [this.y + 6, width / cells.length];
    const ends = cells.map((cell, index) => {
      this.y = top;
      this.text([cell], x + index * each, each - 20, { size: 34 });
      return this.y;
    });
    box(this.pen, "#e1e2e9", x, (this.y = Math.max(...ends) + 6), width, 2);
  }
}

function runs(nodes, style) {
  const { slant = "", weight = 400, size = SIZE, family = SANS, color = INK, isStruck } = style;
  const run = (text) => ({ text, color, isStruck, font: `${slant} ${weight} ${size}px ${family}` });
  return nodes.flatMap((node) => {
    if (typeof node === "string") return run(node.replaceAll("\t", "    "));
    return node.tag === "br" ? run("\n") : runs(node.children, { ...style, ...STYLES[node.tag] });
  });
}
