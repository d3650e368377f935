// The world as this viewer has it. The lead runs physics and programs and reports them; the others follow.

import { Physics } from "./physics.js";
import { Programs } from "./programs.js";
import { Things } from "./things.js";

const REPORT_SECONDS = { alone: 1, watched: 0.25 };

export class Simulation {
  /** By the names of their rows. */
  parts = new Map();
  pulse = -1;
  isLead = false;
  viewers = 1;
  physics = new Physics();
  things = new Things((thing) => {
    this.#isStale ||= thing.data.kind === "asset";
    this.onChange();
  });
  #programs;
  #isStale = false;
  #pushes = [];
  #sinceReport = 0;
  #physicsProblem = null;

  constructor(send, onChange, signal) {
    this.send = send;
    this.onChange = onChange;
    this.#programs = new Programs(this, signal);
  }

  #all = (collection) => [...this.parts].filter(([name]) => name.startsWith(`${collection}/`)).map(([, part]) => part);
  joint = (id) => this.parts.get(`joints/${id}`);
  onEmit = (event) => this.send({ type: "emitted", ...event });
  onFail = ({ id, error }) => this.send({ type: "failed", id, error, pulse: this.pulse });

  get isPaused() {
    return Boolean(this.parts.get("paused"));
  }

  /** Whether all that it was sent has loaded and started. */
  get isSettled() {
    return !this.things.loading.size && !this.#isStale && (this.isPaused || this.#programs.haveStarted);
  }

  get problems() {
    const failed = this.#all("programs").filter(({ status }) => status === "failed");
    return [
      this.#physicsProblem,
      ...failed.map(({ id, error }) => `The program ${id} was stopped: ${error}`),
      ...[...this.things.values()].map(({ problem }) => problem),
      ...this.physics.problems,
    ].filter(Boolean);
  }

  take({ pulse, lead, viewers, parts = {}, moved = {}, names, events = [] }) {
    const alive = new Set(names ?? this.parts.keys());
    const gone = [...this.parts.keys()].filter((name) => !alive.has(name));
    for (const name of gone) this.parts.delete(name);
    for (const [name, part] of Object.entries(parts)) this.parts.set(name, part);
    const ids = new Set(this.#all("entities").map(({ id }) => id));
    this.things.sync(
      Object.keys(parts)
        .filter((name) => name.startsWith("entities/"))
        .map((name) => parts[name]),
      ids,
    );
    for (const [name, change] of Object.entries(moved)) {
      if (name.startsWith("entities/")) this.things.get(this.parts.get(name).id).follow(change);
      else Object.assign(this.parts.get(name), change);
    }
    const isRebuilt = [...gone, ...Object.keys(parts)].some((name) => /^(entities|joints)\//.test(name));
    this.#isStale = lead && (this.#isStale || isRebuilt || !this.isLead);
    this.pulse = pulse;
    this.viewers = viewers;
    this.#setLead(lead);
    for (const event of lead ? events : []) {
      if (event.type === "impulse") this.#pushes.push(event);
      else if (event.type === "control" || event.type === "moved") this.#programs.tell(event);
    }
  }

  /** The line is down, so another viewer may be leading by now. */
  halt() {
    this.report();
    this.#isStale = false;
    this.#setLead(false);
  }

  #setLead(isLead) {
    this.isLead = isLead;
    this.#programs.sync(isLead ? this.#all("programs") : []);
    if (!isLead) this.physics.clear();
  }

  /** Return whether anything moved. */
  step(dt) {
    const hasGlided = [...this.things.values()].filter((thing) => thing.glide(dt)).length > 0;
    if (this.#isStale) this.#rebuild();
    if (!this.isLead || this.#isStale) return hasGlided;
    if ((this.#sinceReport += dt) > REPORT_SECONDS[this.viewers > 1 ? "watched" : "alone"]) this.report();
    if (this.isPaused) return hasGlided;
    this.#programs.step(dt);
    for (const { id, impulse, torque } of this.#pushes.splice(0))
      this.physics.push(this.things.get(id), impulse, torque);
    return this.physics.step(dt) || hasGlided;
  }

  #rebuild() {
    const hasBodies = this.#all("entities").some(({ physics }) => physics);
    if (hasBodies && !this.physics.isLoaded && !this.#physicsProblem) {
      return this.physics.load().catch(({ message }) => (this.#physicsProblem = `Physics did not start: ${message}`));
    }
    this.physics.rebuild(this.things, this.#all("joints"));
    this.#isStale = false;
  }

  report() {
    if (!this.isLead) return;
    this.#sinceReport = 0;
    const driven = new Set(this.#all("programs").flatMap(({ entityIds }) => entityIds));
    const poses = [...this.things]
      .filter(([id, { data, isHeld }]) => !isHeld && (driven.has(id) || data.physics?.mode === "dynamic"))
      .map(([id, thing]) => [id, thing.report()])
      .filter(([, pose]) => pose);
    const programs = this.#programs.report();
    if (poses.length || Object.keys(programs).length) {
      this.send({ type: "motion", pulse: this.pulse, entities: Object.fromEntries(poses), programs });
    }
  }
}
