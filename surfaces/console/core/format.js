// Numbers and times, as people read them.

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

export const number = (value) => value.toLocaleString("en");
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const tokens = (value) => `${value.toLocaleString("en", { notation: "compact" })} tokens`;
export const dollars = (usd) => (usd > 0 && usd < 0.01 ? "<$0.01" : `$${usd.toFixed(2)}`);
/** Tokens that cost nothing came from a model with no known price, which need not be free. */
export const spending = ({ usd, tokens: used }) => (usd > 0 ? `${dollars(usd)} · ${tokens(used)}` : tokens(used));
export const bytes = (size) => (size < 1e6 ? `${Math.ceil(size / 1e3)} kB` : `${(size / 1e6).toFixed(1)} MB`);
export const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
export const newId = () => crypto.getRandomValues(new Uint32Array(4)).reduce((id, part) => id + part.toString(36), "");
export const words = (text) => text.split(/[\s,]+/).filter(Boolean);
export const roleName = (role) => ({ operator: "Operator", player: "Player" })[role] ?? role;
export const ROLES = [
  ["guest", "Guest: talks"],
  ["member", "Member: talks, uses tools, starts goals"],
  ["player", "Player: talks, edits personas, grants some tools"],
  ["operator", "Operator: everything"],
];

export function moment(seconds, timeZone) {
  const date = new Date(seconds * 1000);
  if (Number.isNaN(date.getTime())) return "far off";
  return date.toLocaleString([], { dateStyle: "medium", timeStyle: "short", timeZone });
}

export function relative(seconds) {
  const gap = seconds - Date.now() / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(gap) >= size) ?? [];
  if (!unit) return gap > 5 ? "in under a minute" : "just now";
  return new Intl.RelativeTimeFormat("en").format(Math.round(gap / size), unit);
}

/** A call's arguments or result, a line each, so that a command or a file's text reads as it is. */
export function argumentLines(given) {
  try {
    const values = typeof given === "string" ? JSON.parse(given) : given;
    if (values?.constructor !== Object) return given;
    const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
    return Object.entries(values)
      .map(([name, value]) => `${name}: ${shown(value)}`)
      .join("\n");
  } catch {
    return given;
  }
}

/** The browser's time zone. One that hides it says UTC. */
export function localZone() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return zone?.includes("/") && !zone.startsWith("Etc/") ? zone : undefined;
}
