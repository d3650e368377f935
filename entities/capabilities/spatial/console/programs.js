// Runs the world's programs in the sandbox, and stops one that fails or hangs.

import { h } from "../core/dom.js";
import { bytesOf, obey } from "./orders.js";

const TICK_SECONDS = 1 / 30;
const HANG_SECONDS = 3;
const START_SECONDS = 60;
const MAX_ANSWER_CHARS = 256_000;
const MAX_COMMANDS = 1024;
const MAX_STATE_BYTES = 16_000;
const MAX_EVENTS = 64;

export class Programs {
  #running = new Map(); // by id
  #frame = null;
  #loaded;

  /** `host` has things, joints, physics, and onChange, onEmit and onFail. */
  constructor(host, signal) {
    this.host = host;
    signal.addEventListener("abort", () => this.#frame?.remove());
  }

  /** Whether each has answered at least once. */
  get haveStarted() {
    return [...this.#running.values()].every((run) => run.hasAnswered);
  }

  /** Run just these. One that was edited is a new object, and starts over from its saved state. */
  sync(programs) {
    for (const run of this.#running.values()) if (!programs.includes(run.data)) this.#stop(run);
    for (const data of programs) if (data.status === "running" && !this.#running.has(data.id)) this.#start(data);
  }

  tell(event) {
    for (const { data, events } of this.#running.values()) {
      if (data.entityIds.includes(event.id) && events.length < MAX_EVENTS) events.push(event);
    }
  }

  /** Time is counted in frames, so a page that was itself held up blames no program. */
  step(dt) {
    for (const run of this.#running.values()) {
      run.waited += dt;
      if (!run.isBusy) {
        if (run.waited >= TICK_SECONDS - 0.002) this.#tick(run);
      } else if (run.waited > (run.isReady ? HANG_SECONDS : START_SECONDS)) {
        this.#fail(run, run.isReady ? `It gave no answer for ${HANG_SECONDS} s.` : "Its sandbox did not start.");
      }
    }
  }

  /** The states that have changed since this was last called. */
  report() {
    const changed = [...this.#running.values()].filter(
      (run) => run.saved !== (run.saved = JSON.stringify(run.data.state)),
    );
    return Object.fromEntries(changed.map(({ data }) => [data.id, data.state]));
  }

  async #post(message, ports) {
    this.#loaded ??= new Promise((onload) => {
      this.#frame = h("iframe", { sandbox: "allow-scripts", src: "console/sandbox", hidden: true, onload });
      document.body.append(this.#frame);
    });
    await this.#loaded;
    this.#frame.contentWindow?.postMessage(message, "*", ports);
  }

  #start(data) {
    const { port1: port, port2 } = new MessageChannel();
    const run = { data, port, events: [], time: 0, waited: 0, isBusy: true, saved: JSON.stringify(data.state) };
    port.onmessage = (message) => {
      try {
        this.#take(run, message.data);
      } catch (error) {
        this.#fail(run, error.message);
      }
    };
    this.#running.set(data.id, run);
    const { source, params, state } = data;
    this.#post({ key: data.id, program: { source, params, state } }, [port2]);
  }

  #tick(run) {
    const entities = run.data.entityIds.map((id) => {
      const { data, transform } = this.host.things.get(id);
      return [
        id,
        { transform, material: data.material, visible: data.visible, control: data.control, text: data.text },
      ];
    });
    const dt = Math.min(run.waited, 0.25);
    run.port.postMessage({ entities: Object.fromEntries(entities), events: run.events.splice(0), dt, time: run.time });
    Object.assign(run, { time: run.time + dt, waited: 0, isBusy: true });
  }

  #take(run, text) {
    if (!run.isBusy && !text.startsWith('{"error"')) throw new Error("It answered out of turn.");
    if (text.length > MAX_ANSWER_CHARS) throw new Error(`One tick's commands passed ${MAX_ANSWER_CHARS} characters.`);
    const { ready, error, commands, state } = JSON.parse(text);
    if (error !== undefined) throw new Error(error);
    run.isBusy = false;
    if (ready) return Object.assign(run, { isReady: true, waited: 0 });
    if (commands.length > MAX_COMMANDS) throw new Error(`It gave more than ${MAX_COMMANDS} commands in one tick.`);
    if (state?.constructor !== Object || bytesOf(state) > MAX_STATE_BYTES) {
      throw new Error(`Its state must be an object of at most ${MAX_STATE_BYTES} bytes.`);
    }
    for (const command of commands) obey(this.host, run, command);
    run.data.state = state;
    run.hasAnswered = true;
  }

  #fail(run, why) {
    if (this.#running.get(run.data.id) !== run) return;
    this.#stop(run);
    Object.assign(run.data, { status: "failed", error: String(why).slice(0, 400) });
    this.host.onFail(run.data);
  }

  #stop(run) {
    run.port.close();
    run.port.onmessage = null;
    this.#running.delete(run.data.id);
    this.#post({ key: run.data.id });
  }
}
