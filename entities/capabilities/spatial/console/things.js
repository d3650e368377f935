// Keeps the scene's objects in step with the world's entities.

import * as THREE from "three";
import { controlCard, panelCard } from "./cards.js";
import { discard, INK, sign } from "./paint.js";
import { finish, model, place, shape } from "./shapes.js";

const MOST = 1000;

const rounded = (numbers) => numbers.map((it) => +THREE.MathUtils.clamp(it || 0, -MOST, MOST).toFixed(3));

const BUILDERS = {
  group: () => new THREE.Group(),
  shape: ({ geometry, material }) => shape(geometry, material.pattern),
  light: ({ light }) => new THREE.PointLight(light.color, light.intensity),
  control: ({ control, material }) => controlCard(control, material.color),
  asset: ({ asset }) => model(asset),
  panel: ({ panel }) => panelCard(panel),
  text: ({ text: { content, height, color, pin } }) =>
    sign(content, { height, color, ...(pin && { background: INK, tail: 40 }) }),
};

export class Thing {
  node = Object.assign(new THREE.Group(), { userData: { thing: this } });
  /** What is drawn. The old stays until its replacement has loaded. */
  content = null;
  problem = null;
  isHeld = false;
  /** Its pose was set from outside, so its body is to follow. */
  wasPut = false;
  /** A program has changed its looks since the last report. */
  wasDressed = false;
  #built;
  #words;
  #stored;
  #goal = null;

  constructor(onLoad) {
    this.onLoad = onLoad;
  }

  /** An edit that left the stored pose alone must not pull a moving thing back to it. */
  take(data) {
    this.data = data;
    if (this.#stored !== (this.#stored = JSON.stringify(data.transform))) this.put(data.transform);
    this.dress();
  }

  put(transform) {
    if (this.isHeld) return;
    place(this.node, transform);
    this.wasPut = true;
    this.#goal = null;
  }

  /** Take what the lead viewer saw. */
  follow(pose) {
    Object.assign(this.data, pose);
    this.#stored = JSON.stringify(pose.transform);
    this.#goal = place(new THREE.Object3D(), pose.transform);
    this.dress();
  }

  /** Return whether it moved. */
  glide(dt) {
    const [goal, node, share] = [this.#goal, this.node, 1 - Math.exp(-9 * dt)];
    if (!goal || this.isHeld) return false;
    node.position.lerp(goal.position, share);
    node.scale.lerp(goal.scale, share);
    node.quaternion.slerp(goal.quaternion, share);
    const gap = node.position.distanceTo(goal.position) + node.scale.distanceTo(goal.scale);
    if (gap + node.quaternion.angleTo(goal.quaternion) < 0.002) this.put(this.data.transform);
    return true;
  }

  get transform() {
    const { position, quaternion, scale } = this.node;
    const rotation =
      Math.max(...[...this.node.rotation].slice(0, 3).map(Math.abs)) < MOST
        ? this.node.rotation
        : new THREE.Euler().setFromQuaternion(quaternion);
    return { position: rounded([...position]), rotation: rounded([...rotation].slice(0, 3)), scale: [...scale] };
  }

  /** What has changed since the store last heard, or nothing. */
  report() {
    const { material, visible, text } = this.data;
    const transform = this.transform;
    const hasMoved = this.#stored !== (this.#stored = JSON.stringify(transform));
    const wasDressed = this.wasDressed;
    this.wasDressed = false;
    return wasDressed ? { transform, material, visible, text } : hasMoved && { transform };
  }

  dress() {
    const { kind, geometry, material, control, asset, light, panel, text, label, visible } = this.data;
    this.node.visible = visible;
    const key = [kind, material.pattern, control && material.color, control, asset, light, panel, text, label];
    const looks = JSON.stringify(key);
    if (this.#built?.looks !== looks || !isSame(this.#built.geometry, geometry)) {
      this.#build((this.#built = { looks, geometry }));
    }
    if (kind === "shape" && this.content?.userData.described) finish(this.content.material, material);
  }

  #build(wanted) {
    const show = (content) => {
      if (this.#built !== wanted) return discard(content);
      discard(this.content);
      discard(this.#words);
      this.problem = null;
      this.node.add((this.content = content));
      if (this.data.label) this.#label();
    };
    const built = BUILDERS[this.data.kind](this.data);
    if (!(built instanceof Promise)) return show(built);
    const fail = ({ message }) => {
      if (this.#built === wanted) this.problem = `The ${this.data.kind} ${this.data.id} can't be shown: ${message}`;
    };
    this.onLoad(built.then(show).catch(fail), this);
  }

  #label() {
    this.#words = sign(this.data.label, { height: 0.07, color: "#fff", background: INK, tail: 14 });
    const bounds = new THREE.Box3().setFromObject(this.content.removeFromParent());
    this.#words.userData.lift = bounds.isEmpty() ? 0 : bounds.max.y + 0.04;
    this.node.add(this.content, this.#words);
  }

  /** A label stays above a thing that rolls. */
  uprightLabel() {
    if (!this.#words?.parent) return;
    this.#words.position.set(0, this.#words.userData.lift, 0);
    this.#words.position.applyQuaternion(this.node.getWorldQuaternion(new THREE.Quaternion()).invert());
  }

  remove() {
    this.#built = null;
    discard(this.content);
    discard(this.#words);
    this.node.removeFromParent();
  }
}

const isSame = (one, other) => one === other || JSON.stringify(one) === JSON.stringify(other);

export class Things extends Map {
  node = new THREE.Group();
  loading = new Set();

  constructor(onLoaded) {
    super();
    this.onLoaded = onLoaded;
  }

  /** `edited` is a list of entities, and `ids` are all that exist. */
  sync(edited, ids) {
    for (const [id, thing] of this) {
      if (ids.has(id)) continue;
      thing.remove();
      this.delete(id);
    }
    for (const data of edited) {
      if (!this.has(data.id)) this.set(data.id, new Thing((work, thing) => this.#await(work, thing)));
      this.get(data.id).take(data);
      this.get(data.id).node.removeFromParent();
    }
    for (const { node, data } of this.values()) {
      if (!node.parent) (this.get(data.parent) ?? this).node.add(node);
    }
  }

  async #await(work, thing) {
    this.loading.add(work);
    await work;
    this.loading.delete(work);
    this.onLoaded(thing);
  }
}
