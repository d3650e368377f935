// Ids and patterns of Entities, as someone types them.

import { get } from "./api.js";
import { invalid } from "./forms.js";

async function matchesAny(pattern) {
  const search = pattern.split(/[*?]/).reduce((longest, part) => (part.length > longest.length ? part : longest));
  if (!search || !/^[a-z0-9_*?-]{1,64}$/.test(pattern)) return true; // the bridge says what is wrong with it
  const shape = new RegExp(`^${pattern.replaceAll("?", ".").replace(/\*+/g, ".*")}$`);
  const { entities, total } = await get("api/entities", { search, limit: 1000 });
  return total > entities.length || entities.some(({ id }) => shape.test(id));
}

/** One that names no Entity is refused once. It may be meant for an Entity that is yet to come. */
export function reachCheck(name) {
  const doubted = new Set();
  return async (patterns) => {
    const unknown = [];
    for (const pattern of patterns) if (!doubted.has(pattern) && !(await matchesAny(pattern))) unknown.push(pattern);
    for (const pattern of unknown) doubted.add(pattern);
    if (!unknown.length) return patterns;
    throw invalid(name, `No Entity matches \`${unknown.join("`, `")}\`. If it is yet to come, submit this again.`);
  };
}
