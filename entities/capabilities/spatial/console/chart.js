// A bar or line chart on a canvas.

import { box, MUTED, SANS, write } from "./paint.js";

const COLORS = ["#5a61e0", "#f28c33", "#1fa79a", "#d946a0", "#8a5a3b", "#8d909c"];
const SMALL = { font: `30px ${SANS}`, color: MUTED };
const short = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });

/** Round values from at or below the least to at or above the most, with 0 among them. */
function ticks(values) {
  const [least, most] = [Math.min(0, ...values), Math.max(0, ...values)];
  const rough = Math.max((most - least || 1) / 4, 1e-12);
  const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(rough))).find((it) => it >= rough);
  const first = Math.floor(least / step);
  return Array.from({ length: Math.max(2, Math.ceil(most / step) - first + 1) }, (_, at) => (first + at) * step);
}

export function drawChart(pen, { type = "bar", labels, series }, x, y, width, height) {
  const named = series.some(({ name }) => name);
  const [left, top, bottom] = [x + 90, y + (named ? 76 : 24), y + height - 50];
  const marks = ticks(series.flatMap(({ values }) => values));
  const level = (value) => bottom - ((value - marks[0]) / (marks.at(-1) - marks[0])) * (bottom - top);
  const slot = (x + width - left) / labels.length;

  for (const mark of marks) {
    box(pen, mark ? "#e9eaf0" : "#b5b8c6", left, level(mark) - 1, x + width - left, 2);
    write(pen, short.format(mark), left - 14, level(mark), { ...SMALL, align: "right" });
  }
  const every = Math.ceil(110 / slot);
  labels.forEach((label, at) => {
    const style = { ...SMALL, align: "center", room: slot * every - 10 };
    if (at % every === 0) write(pen, label, left + (at + 0.5) * slot, bottom + 32, style);
  });
  series.forEach(({ name = "", values }, index) => {
    const [color, key] = [COLORS[index], (width - 90) / Math.max(3, series.length)];
    if (named) {
      box(pen, color, left + index * key, y + 10, 24, 24, 7);
      write(pen, name, left + index * key + 36, y + 23, { ...SMALL, room: key - 46 });
    }
    const [bar, line] = [(slot * 0.7) / series.length, new Path2D()];
    values.forEach((value, at) => {
      const [middle, end] = [left + (at + 0.5) * slot, level(value)];
      if (type === "bar") box(pen, color, middle - slot * 0.35 + index * bar, end, bar * 0.92, level(0) - end, 7);
      else if (slot > 24) box(pen, color, middle - 9, end - 9, 18, 18, 9);
      line.lineTo(middle, end);
    });
    if (type === "line") Object.assign(pen, { strokeStyle: color, lineWidth: 6, lineJoin: "round" }).stroke(line);
  });
}
