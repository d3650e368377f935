// What a program may ask for. Nothing from the sandbox is trusted, and a bad order ends its program.

const MAX_DATA_BYTES = 2000;

/** As the store counts them, where a character beyond ASCII takes six. */
export const bytesOf = (value) => JSON.stringify(value).replace(/[^\0-\x7e]/g, "......").length;

const number = (least, most) => (value) => typeof value === "number" && value >= least && value <= most;
const vector =
  (least, most = 1000) =>
  (value) =>
    Array.isArray(value) && value.length === 3 && value.every(number(least, most));
const color = (value) => typeof value === "string" && /^#([0-9a-f]{3}){1,2}$/i.test(value);
const share = number(0, 1);

const PATCHABLE = {
  transform: { position: vector(-1000), rotation: vector(-Infinity, Infinity), scale: vector(1e-6) },
  material: { color, emissive: color, roughness: share, metalness: share, opacity: share, glow: number(0, 10) },
  text: { content: (value) => typeof value === "string" && value.length <= 500, color },
  visible: (value) => typeof value === "boolean",
};

function check(rule, value, name) {
  if (typeof rule === "function") {
    const advice = rule === color ? " A program writes a colour as #rrggbb." : "";
    if (!rule(value)) throw new Error(`${name} can't be ${JSON.stringify(value)}.${advice}`);
  } else if (value?.constructor !== Object) throw new Error(`${name} must be an object.`);
  else {
    for (const key of Object.keys(value)) {
      if (!Object.hasOwn(rule, key))
        throw new Error(`${name} may have ${Object.keys(rule).join(", ")}, but not ${key}.`);
      check(rule[key], value[key], `${name}.${key}`);
    }
  }
}

function own(host, { data }, id) {
  if (!data.entityIds.includes(id)) throw new Error(`${id} is not among this program's entityIds.`);
  return host.things.get(id);
}

const ORDERS = {
  patch(host, run, id, patch) {
    const thing = own(host, run, id);
    check(PATCHABLE, patch, "patch");
    const { transform, material, text, visible = thing.data.visible } = patch;
    if (text && !thing.data.text) throw new Error(`${id} is not a text.`);
    if (transform) thing.put({ ...thing.transform, ...transform });
    if (material || text || visible !== thing.data.visible) {
      Object.assign(thing.data.material, material);
      Object.assign(thing.data.text ?? {}, text);
      thing.data.visible = visible;
      thing.wasDressed = true;
      thing.dress();
    }
    host.onChange();
  },

  impulse(host, run, id, impulse, torque) {
    for (const it of [impulse, (torque ??= [0, 0, 0])]) check(vector(-1000), it, "An impulse");
    host.physics.push(own(host, run, id), impulse, torque);
  },

  motor(host, { data }, id, velocity, strength) {
    const joint = host.joint(id);
    if (!["hinge", "slider"].includes(joint?.type) || ![joint.a, joint.b].some((end) => data.entityIds.includes(end))) {
      throw new Error(`${id} is not a hinge or slider that holds one of this program's entityIds.`);
    }
    check(number(-1000, 1000), velocity, "velocity");
    check(number(0, 100_000), (strength ??= 50), "strength");
    host.physics.drive(joint, { velocity, strength });
  },

  emit(host, run, name, data) {
    check((it) => typeof it === "string" && /^[a-z0-9][\w.:-]{0,95}$/i.test(it), name, "An event's name");
    data = data?.constructor === Object ? data : data == null ? {} : { value: data };
    if (bytesOf(data) > MAX_DATA_BYTES) throw new Error(`An event's data may have ${MAX_DATA_BYTES} bytes.`);
    if (run.time < run.quietUntil) return;
    run.quietUntil = run.time + 1;
    host.onEmit({ id: run.data.id, name, data });
  },
};

export function obey(host, run, [name, ...given]) {
  if (!Object.hasOwn(ORDERS, name)) throw new Error(`There is no command ${name}.`);
  ORDERS[name](host, run, ...given);
}
