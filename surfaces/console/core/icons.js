// Line icons on a grid of 24.

const SVG = "http://www.w3.org/2000/svg";
const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  fleet: ring(7, 7, 3) + ring(17, 7, 3) + ring(7, 17, 3) + ring(17, 17, 3),
  approvals: "M12 3l7 3v6c0 4-3 7-7 9c-4-2-7-5-7-9V6zM9 12l2 2l4-4",
  goals: "M6 21V4h12l-3 4.5l3 4.5H6",
  spend: "M5 20v-7M12 20V4M19 20V9",
  features: "M13 3L5 14h6l-1 7l9-11h-6z",
  settings: `M4 7h8M18 7h2M4 17h2M12 17h8${ring(15, 7, 3)}${ring(9, 17, 3)}`,
  theme: `${ring(12, 12, 8)}M12 4v16M12 9h7M12 15h7`,
  leave: "M10 5H5v14h5M10 12h10M16 8l4 4l-4 4",
  attach: "M17 8v8a5 5 0 0 1-10 0V7a3.2 3.2 0 0 1 6.5 0v9a1.6 1.6 0 0 1-3.2 0V8",
  send: "M12 19V5M6 11l6-6l6 6",
  stop: "M7 7h10v10H7z",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
};

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name] ?? PATHS.file);
  return svg;
}
