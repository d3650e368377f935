// Panels and controls: flat cards that can be read from either side.

import * as THREE from "three";
import { send } from "../core/api.js";
import { drawChart } from "./chart.js";
import { ACCENT, box, INK, MONO, MUTED, SANS, sheet, unlit, write } from "./paint.js";
import { Column } from "./prose.js";

const WIDTH = 1024;
const MAX_HEIGHT = 1024;
const MARGIN = 56;
const ROOM = WIDTH - 2 * MARGIN;
const CONTROL = { metres: 0.56, width: 448, track: 360 };

function card(pen, metres) {
  const geometry = new THREE.PlaneGeometry(metres, (metres * pen.canvas.height) / pen.canvas.width);
  const material = new THREE.MeshBasicMaterial(unlit(pen));
  const [front, back] = [0, Math.PI].map((angle) => new THREE.Mesh(geometry, material).rotateY(angle));
  front.castShadow = back.castShadow = true;
  return Object.assign(new THREE.Group().add(front, back), { userData: { canvas: pen.canvas } });
}

export async function panelCard({ type, title, content, width }) {
  const draft = sheet(WIDTH, MAX_HEIGHT);
  const column = new Column(draft, title ? 128 : MARGIN - 8, MAX_HEIGHT - 84);
  const [paper, ink] = { code: ["#1d1f2e", "#e8e9ef"], card: [ACCENT, "#fff"] }[type] ?? ["#fff", INK];
  if (title) write(draft, title, MARGIN, 76, { font: `700 50px ${SANS}`, color: ink, room: ROOM });

  if (type === "markdown") {
    const { trees } = await send("POST", "api/markdown", { texts: [content.toWellFormed()] });
    column.blocks(trees[0], MARGIN, ROOM);
  } else if (type === "chart") {
    drawChart(draft, JSON.parse(content), MARGIN, column.y, ROOM, 540);
    column.y += 540;
  } else if (type === "image") {
    const image = Object.assign(new Image(), { src: content });
    await image.decode();
    const scale = Math.min(ROOM / image.width, (column.bottom - column.y) / image.height);
    draft.drawImage(image, (WIDTH - image.width * scale) / 2, column.y + 8, image.width * scale, image.height * scale);
    column.y += image.height * scale + 20;
  } else {
    const style = type === "code" ? { family: MONO, size: 27 } : { size: 46 };
    column.text([content.trimEnd()], MARGIN, ROOM, { ...style, color: ink });
  }
  if (column.isCut) {
    const style = { font: `600 30px ${SANS}`, color: paper === "#fff" ? ACCENT : ink, align: "center" };
    write(draft, "Click to read it all", WIDTH / 2, (column.y += 30), style);
  }

  const pen = sheet(WIDTH, Math.min(MAX_HEIGHT, Math.ceil(column.y) + 42));
  box(pen, type === "code" ? "#434657" : "#c9cbe0", 0, 0, WIDTH, pen.canvas.height, 40);
  box(pen, paper, 3, 3, WIDTH - 6, pen.canvas.height - 6, 37);
  pen.drawImage(draft.canvas, 0, 0);
  return card(pen, width);
}

export function controlCard({ type, label, value, min, max }, color) {
  const { width, track } = CONTROL;
  const height = type === "slider" ? 176 : 128;
  const [pen, font, inset] = [sheet(width, height), `600 44px ${SANS}`, (width - track) / 2];
  box(pen, type === "button" ? color : "#fff", 0, 0, width, height, 44);
  if (type === "button") {
    const ink = new THREE.Color(color).getHSL({ h: 0, s: 0, l: 0 }).l > 0.4 ? INK : "#fff";
    write(pen, label || "Press", width / 2, 66, { font, color: ink, align: "center", room: track });
  } else if (type === "toggle") {
    write(pen, label, inset - 8, 66, { font, room: 250 });
    box(pen, value > min ? color : "#c6c8d4", 304, 34, 110, 60, 30);
    box(pen, "#fff", value > min ? 360 : 310, 40, 48, 48, 24);
  } else {
    const filled = ((value - min) / (max - min)) * track;
    write(pen, label, inset, 56, { font, room: 240 });
    write(pen, String(+value.toPrecision(4)), inset + track, 56, { font, color: MUTED, align: "right", room: 120 });
    box(pen, "#e1e2e9", inset, 114, track, 16, 8);
    box(pen, color, inset, 114, filled, 16, 8);
    box(pen, color, inset + filled - 24, 98, 48, 48, 24);
  }
  return card(pen, CONTROL.metres);
}

/** The value that a slider has `x` metres from its middle. */
export function sliderValue({ min, max, step }, x) {
  const share = THREE.MathUtils.clamp(0.5 + ((x / CONTROL.metres) * CONTROL.width) / CONTROL.track, 0, 1);
  return Math.min(max, +(min + Math.round((share * (max - min)) / step) * step).toPrecision(12));
}
