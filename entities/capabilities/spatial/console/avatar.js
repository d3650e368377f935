// What the avatar is doing. It eases toward the stored state, and acts out cues in their order.

import * as THREE from "three";
import { Figure } from "./figure.js";
import { discard, INK, sign } from "./paint.js";
import { BEARINGS, GESTURES, REST, walking } from "./poses.js";

const SPEEDS = { walk: 1.1, fast: 2.4 };
const MAX_WAITING = 8;
const BUBBLE_CHARS = 120;
const isStill = matchMedia("(prefers-reduced-motion: reduce)");
const { clamp, damp, euclideanModulo } = THREE.MathUtils;

const shortWay = (angle) => euclideanModulo(angle + Math.PI, 2 * Math.PI) - Math.PI;

export class Avatar {
  isWalking = false;
  pose = { ...REST };
  #state = { position: [0, 0, 0], speed: "walk", look: "user", emotion: "calm", intensity: 0.6 };
  #gestures = [];
  #sayings = [];
  #bubble;
  #time = 0;
  #stride = 0;

  /** Its colour is that of its initial in the console. */
  constructor({ id }) {
    this.figure = new Figure([...id].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 7));
    this.node = this.figure.node;
  }

  get doing() {
    if (this.isWalking) return "walks";
    if (this.#gestures.length) return GESTURES[this.#gestures[0].name][0];
    return this.#sayings.length ? "speaks" : `is ${this.#state.emotion}`;
  }

  /** The bubble, if it holds a reply from this person's own chat. */
  get privateBubble() {
    return this.#bubble?.userData.saying.isReply ? this.#bubble : null;
  }

  become(state, atOnce) {
    this.#state = state;
    if (atOnce) this.node.position.fromArray(state.position);
  }

  gesture(name) {
    if (this.#gestures.length < MAX_WAITING) this.#gestures.push({ name, time: 0 });
  }

  /** A long text takes several bubbles. */
  say(text, isReply) {
    this.#sayings = this.#sayings.filter((saying) => !saying.isReply); // the chat still has those
    const pieces = text.replace(/\s+/g, " ").match(new RegExp(`.{1,${BUBBLE_CHARS}}(?: |$)|.{${BUBBLE_CHARS}}`, "gu"));
    for (const piece of pieces ?? [])
      this.#sayings.push({ text: piece.trim(), isReply, left: 2.5 + piece.length / 16 });
    this.#sayings.splice(2 * MAX_WAITING);
  }

  rest() {
    this.#gestures = [];
    this.#sayings = [];
  }

  /** `find(look)` is where that is. Return whether there is anything new to draw. */
  step(dt, find) {
    const time = (this.#time += dt);
    const { emotion, intensity, look } = this.#state;
    const way = this.#walk(dt);
    const sight = find(look)?.sub(this.node.position) ?? new THREE.Vector3(0, 1.3, -1);
    const bearing = (toward) => shortWay(Math.atan2(toward.x, toward.z) - this.node.rotation.y);
    const turn = bearing(way ?? sight) * (1 - Math.exp(-dt * (way ? 10 : 3)));
    this.node.rotation.y += turn;

    const wanted = { ...REST, ...(way ? walking(this.#stride) : this.#gesturing(dt)) };
    for (const [key, angle] of Object.entries(BEARINGS[emotion])) wanted[key] += angle * intensity;
    if (!way) {
      wanted.turn += clamp(bearing(sight), -0.9, 0.9);
      wanted.nod -= clamp(Math.atan2(sight.y - 1.3, Math.hypot(sight.x, sight.z)), -0.5, 0.4);
    }
    if (!isStill.matches) wanted.lean += 0.018 * Math.sin(time * 1.7);
    let change = Math.abs(turn);
    for (const [key, was] of Object.entries(this.pose)) {
      this.pose[key] = damp(was, wanted[key], 14, dt);
      change += Math.abs(this.pose[key] - was);
    }
    this.figure.strike(this.pose);

    const hasNewBubble = this.#speak(dt);
    const voice = this.#sayings[0]?.left > 1.5 ? [0, 0.5, 0.9, 0.4][Math.floor(time * 9) % 4] : 0;
    const isBlinking = !isStill.matches && time % 4.3 > 4.17;
    const hasNewFace = this.figure.express(emotion, intensity, { isBlinking, voice });
    return hasNewFace || hasNewBubble || change > 0.004 * dt;
  }

  #walk(dt) {
    const way = new THREE.Vector3(...this.#state.position).sub(this.node.position);
    if (!(this.isWalking = way.length() > 0.001)) return null;
    const length = Math.min(way.length(), SPEEDS[this.#state.speed] * dt);
    this.node.position.addScaledVector(way.normalize(), length);
    this.#stride += length * 7;
    return way;
  }

  #gesturing(dt) {
    const [gesture] = this.#gestures;
    if (!gesture) return {};
    const [, seconds, pose] = GESTURES[gesture.name];
    if ((gesture.time += dt) > seconds) this.#gestures.shift();
    return pose(gesture.time);
  }

  #speak(dt) {
    if (this.#sayings.length && (this.#sayings[0].left -= dt) < 0) this.#sayings.shift();
    const [saying] = this.#sayings;
    if (this.#bubble?.userData.saying === saying) return false;
    discard(this.#bubble);
    this.#bubble = saying && sign(saying.text, { height: 0.105, color: INK, background: "#fff", tail: 26, room: 760 });
    if (saying) {
      this.#bubble.userData.saying = saying;
      this.#bubble.material.depthTest = false;
      this.#bubble.renderOrder = 2;
      this.#bubble.position.y = 1.72;
      this.node.add(this.#bubble);
    }
    return true;
  }
}
