// Whatever has words on it is painted on a canvas, so that it is in captures and in a headset too.

import * as THREE from "three";

export const SANS = '-apple-system, "Segoe UI", Roboto, Inter, "Noto Sans", "Liberation Sans", sans-serif';
export const MONO = 'ui-monospace, "SF Mono", Menlo, Consolas, "Liberation Mono", monospace';
export const INK = "#1b1c24";
export const MUTED = "#606374";
export const ACCENT = "#4f56d9";

const words = new Intl.Segmenter(undefined, { granularity: "word" });

export function sheet(width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  return canvas.getContext("2d");
}

export function texture({ canvas }) {
  return Object.assign(new THREE.CanvasTexture(canvas), { colorSpace: THREE.SRGBColorSpace, anisotropy: 4 });
}

/** Shows a canvas in its own colours, whatever the light. */
export const unlit = (pen) => ({
  map: texture(pen),
  transparent: true,
  alphaTest: 0.02,
  toneMapped: false,
  fog: false,
});

export function box(pen, color, x, y, width, height, radius = 0) {
  pen.fillStyle = color;
  pen.beginPath();
  pen.roundRect(x, y, width, height, radius);
  pen.fill();
}

export function write(pen, text, x, y, { font, color = INK, align = "left", room = undefined }) {
  Object.assign(pen, { font, fillStyle: color, textAlign: align, textBaseline: "middle" });
  const letters = [...text];
  while (room && letters.length > 1 && pen.measureText(letters.join("")).width > room) letters.splice(-2, 2, "…");
  pen.fillText(letters.join(""), x, y);
}

/** Breaks runs of `{text, font}` into at most `most` lines, each a list of runs with their `x` and `width`. */
export function wrap(pen, runs, room, most) {
  const lines = [[]];
  let x = 0;
  function feed() {
    lines.push([]);
    x = 0;
  }
  for (const run of runs) {
    pen.font = run.font;
    for (const { segment, isWordLike } of words.segment(run.text)) {
      for (const text of pen.measureText(segment).width > room ? segment : [segment]) {
        const { width } = pen.measureText(text);
        if (/[\r\n]/.test(text)) feed();
        else {
          if (x + width > room + (isWordLike ? 0 : 20) && text.trim()) feed();
          lines.at(-1).push({ ...run, text, x, width });
          x += width;
        }
        if (lines.length > most) return Object.assign(lines.slice(0, most), { isCut: true });
      }
    }
  }
  return lines;
}

/** Words that always face the viewer. `height` is a line's, in metres. With a `tail`, they stand on a point. */
export function sign(text, { height, color, background, tail = 0, room = 900, most = 12 }) {
  const [font, leading, margin] = [`${background ? 500 : 700} 48px ${SANS}`, 62, 30];
  const lines = wrap(sheet(1, 1), [{ text, font }], room, most).map((line) => line.map((run) => run.text).join(""));
  const ruler = Object.assign(sheet(1, 1), { font });
  const width = Math.ceil(Math.max(30, ...lines.map((line) => ruler.measureText(line.trim()).width))) + 2 * margin;
  const body = lines.length * leading + margin;
  const pen = sheet(width, body + tail);
  if (background) box(pen, background, 0, 0, width, body, 36);
  if (tail) pen.fill(new Path2D(`M${width / 2 - 16} ${body - 1}l16 ${tail}l16 ${-tail}z`));
  lines.forEach((line, index) => {
    const [words, x, y] = [line.trim(), width / 2, margin / 2 + (index + 0.52) * leading];
    Object.assign(pen, { font, textAlign: "center", textBaseline: "middle", lineJoin: "round", lineWidth: 8 });
    pen.strokeStyle = new THREE.Color(color).getHSL({ h: 0, s: 0, l: 0 }).l > 0.08 ? "#1b1c24cc" : "#ffffffcc";
    if (!background) pen.strokeText(words, x, y);
    write(pen, words, x, y, { font, color, align: "center" });
  });
  const sprite = new THREE.Sprite(new THREE.SpriteMaterial({ ...unlit(pen), depthWrite: false }));
  sprite.scale.set(width, body + tail, leading).multiplyScalar(height / leading);
  if (tail) sprite.center.y = 0;
  return sprite;
}

/** Takes an object out of the scene, and gives back what it holds on the GPU. */
export function discard(object) {
  object?.removeFromParent().traverse((part) => {
    if (!part.isSprite) part.geometry?.dispose();
    if (part.isInstancedMesh) part.dispose();
    for (const material of [part.material ?? []].flat()) {
      for (const value of Object.values(material)) if (value?.isTexture) value.dispose();
      material.dispose();
    }
  });
}
