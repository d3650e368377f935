// Names in place of ids. Each is a text node, which shows the id until the bridge has answered.

import { at, get, send } from "./api.js";

const AT_ONCE = 1000;
const known = new Map();
const asked = new Map();
let unnamed = [];

addEventListener("hashchange", () => asked.clear()); // a name may have changed

function named(key, fallback, lookUp) {
  const node = new Text(known.get(key) ?? fallback);
  if (!asked.has(key))
    asked.set(
      key,
      lookUp().then(
        (name) => known.set(key, name ?? fallback),
        () => {},
      ),
    );
  asked.get(key).then(() => (node.data = known.get(key) ?? fallback));
  return node;
}

/** Those that one drawing needs are asked for together. */
function nameOf(id) {
  if (!unnamed.length) queueMicrotask(askForAll);
  return new Promise((resolve, reject) => unnamed.push({ id, resolve, reject }));
}

function askForAll() {
  for (let start = 0; start < unnamed.length; start += AT_ONCE) {
    const some = unnamed.slice(start, start + AT_ONCE);
    const answer = send("POST", "api/names", { people: some.map(({ id }) => id) });
    for (const { id, resolve, reject } of some) answer.then((names) => resolve(names[id]), reject);
  }
  unnamed = [];
}

export function person(id, me) {
  if (id === me.person) return "you";
  return me.role === "operator" ? named(`person ${id}`, id, () => nameOf(id)) : id;
}

export function conversationName(entity, conversation) {
  const [, id] = conversation.match(/^routine:(.+)/) ?? [];
  if (!id) return conversation;
  return named(`${entity} ${conversation}`, "a routine", async () => {
    const routine = (await get(at`api/entities/${entity}/routines`)).routines.find((it) => it.id === id);
    return routine ? `the routine ${routine.name}` : "a deleted routine";
  });
}
