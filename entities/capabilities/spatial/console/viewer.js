// The viewer: it draws what the store holds, and tells the store what it has drawn and what the person did.

import * as THREE from "three";
import { OrbitControls } from "three/addons/controls/OrbitControls.js";
import { spoken } from "../chat/markdown.js";
import { at, get, Refusal } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { count } from "../core/format.js";
import { connect, follow } from "../core/socket.js";
import { button, toast } from "../core/widgets.js";
import { Avatar } from "./avatar.js";
import { capture } from "./capture.js";
import { Framing } from "./framing.js";
import { followPointer, Hand } from "./hand.js";
import { Headset } from "./headset.js";
import { Overlay, read } from "./overlay.js";
import { Simulation } from "./simulation.js";
import { Surroundings } from "./surroundings.js";

const FIELD = 38;
const STATUS_MS = 200;
const MAX_STEP_SECONDS = 0.1;
const MAX_SETTLING_MS = 20_000;
const MAX_SAID_CHARS = 360;
/** Without a GPU each frame costs much of a core, so few are drawn. */
const SOFTWARE_FRAME_MS = 500;

function lacksGpu() {
  const probe = h("canvas").getContext("webgl2");
  const about = probe?.getExtension("WEBGL_debug_renderer_info");
  const name = about ? probe.getParameter(about.UNMASKED_RENDERER_WEBGL) : "";
  probe?.getExtension("WEBGL_lose_context")?.loseContext();
  return /swiftshader|llvmpipe|basic render/i.test(name);
}

export class Viewer {
  scene = new THREE.Scene();
  camera = new THREE.PerspectiveCamera(FIELD, 1, 0.05, 2000);
  #isDirty = true;
  #isUnframed = true;
  #line = "Connecting…";
  #refusal = null;
  #shown = -1;
  #untold = 0;
  #last = { step: 0, draw: -Infinity, status: 0, said: "" };
  #allowed = [];

  deeds = {
    redraw: () => (this.#isDirty = true),
    resize: () => this.#resize(),
    read,
    use: ({ data }, value) => this.#do({ type: "control", id: data.id, value }),
    move: ({ data, transform }) => this.#do({ type: "moved", id: data.id, position: transform.position }),
    answer: (asked, isAllowed) =>
      isAllowed ? this.#allowed.push({ asked, at: performance.now() }) : this.send({ type: "capture", id: asked.id }),
  };

  constructor(stage, { entity, me, signal }) {
    this.stage = stage;
    this.entity = entity;
    const canvas = h("canvas", { role: "img", "aria-label": `${entity.name}'s world` });
    this.#startRenderer(canvas);
    this.surroundings = new Surroundings(this);
    this.avatar = new Avatar(entity);
    this.simulation = new Simulation((frame) => this.send(frame), this.deeds.redraw, signal);
    this.scene.add(this.avatar.node, this.simulation.things.node);

    this.orbit = Object.assign(new OrbitControls(this.camera, canvas), { maxPolarAngle: 1.56, maxDistance: 150 });
    this.orbit.addEventListener("change", this.deeds.redraw);
    this.framing = new Framing(this);
    followPointer(canvas, this.camera, this.orbit, new Hand(this.simulation.things, this.deeds));
    this.headset = new Headset(this, signal);
    this.overlay = new Overlay(
      entity,
      this.deeds,
      button("Reset view", () => this.framing.resume()),
      this.headset.button,
    );
    fill(stage, canvas, this.overlay.node);

    const sizes = new ResizeObserver(this.deeds.resize);
    sizes.observe(stage);
    this.#connect(signal);
    this.#speakReplies(me, signal).catch(() => {}); // the chat beside it shows the same trouble
    this.renderer.setAnimationLoop(() => this.#step(performance.now()));
    signal.addEventListener("abort", () => {
      sizes.disconnect();
      this.orbit.dispose();
      this.renderer.setAnimationLoop(null);
      this.renderer.dispose();
      this.renderer.forceContextLoss();
      window.speechSynthesis?.cancel();
    });
  }

  #startRenderer(canvas) {
    this.isSoftware = lacksGpu();
    const context = canvas.getContext("webgl2", { alpha: false, antialias: !this.isSoftware });
    if (!context) throw new Refusal("This browser gives the page no WebGL 2, which the world needs.", 409);
    this.renderer = new THREE.WebGLRenderer({ canvas, context });
    this.renderer.toneMapping = THREE.NeutralToneMapping;
    this.renderer.shadowMap.enabled = true;
    canvas.addEventListener("webglcontextrestored", this.deeds.redraw);
  }

  #connect(signal) {
    let isFirst = true;
    this.send = connect(() => at`api/entities/${this.entity.id}/world/stream`, signal, {
      isWanted: () => !document.hidden || this.renderer.xr.isPresenting,
      onOpen: () => (isFirst = true),
      onFrame: (frame) => {
        this.#take(frame, isFirst);
        isFirst = false;
      },
      onClose: (isFinal) => {
        this.simulation.halt();
        this.overlay.ask([]);
        this.#line = isFinal ? "Closed" : "Reconnecting…";
        this.#shown = -1;
        this.#last.said = "";
      },
      onError: (message, isFinal) => (isFinal ? (this.#refusal = message) : toast(message, "bad")),
    });
  }

  #take(frame, isFirst) {
    const { simulation, avatar } = this;
    this.#line = null;
    this.#untold = frame.untold;
    this.#isDirty ||= frame.pulse !== simulation.pulse || isFirst;
    this.#isUnframed ||= Object.keys(frame.parts ?? {}).length > 0 || frame.revision !== this.#last.revision;
    this.#last.revision = frame.revision;
    simulation.take(frame);
    this.surroundings.show(simulation.parts.get("environment"));
    if (simulation.parts.has("avatar")) avatar.become(simulation.parts.get("avatar"), isFirst);
    for (const event of frame.events ?? []) {
      if (event.type === "gesture") avatar.gesture(event.gesture);
      else if (event.type === "speak") this.#say(event.text);
      else if (event.type === "idle") avatar.rest();
    }
    this.overlay.list(simulation.things);
    this.overlay.ask(frame.captures);
  }

  #do(frame) {
    if (!this.send(frame)) toast("The world is not connected, so that was not sent.", "bad");
  }

  /** Only a voice on this machine is used, since a browser's others send the text away. */
  #say(text, isReply = false) {
    this.avatar.say(text, isReply);
    const local = this.overlay.hasSound ? speechSynthesis.getVoices().filter(({ localService }) => localService) : [];
    const voice = local.find(({ lang }) => lang === navigator.language) ?? local[0];
    if (voice) speechSynthesis.speak(Object.assign(new SpeechSynthesisUtterance(text), { voice }));
  }

  /** The avatar says the start of each reply in this person's own chat. No other viewer hears it. */
  async #speakReplies(me, signal) {
    const [path, place] = [at`api/entities/${this.entity.id}`, { conversation: "main", person: me.person }];
    const { events } = await get(`${path}/events`, { ...place, limit: 1, newest: true });
    const onFrame = async ({ type, text }) => {
      if (!["assistant", "said"].includes(type) || document.hidden) return;
      const plain = await spoken(text);
      if (plain) this.#say(plain.length > MAX_SAID_CHARS ? `${plain.slice(0, MAX_SAID_CHARS)}…` : plain, true);
    };
    follow(`${path}/stream`, place, events[0]?.seq ?? 0, signal, { onFrame });
  }

  #resize() {
    const { clientWidth: width, clientHeight: height } = this.stage;
    if (!width || !height || this.renderer.xr.isPresenting) return;
    this.renderer.setDrawingBufferSize(width, height, this.isSoftware ? 1 : Math.min(devicePixelRatio, 2));
    Object.assign(this.camera, { aspect: width / height, zoom: Math.min(1, width / height / 1.35) });
    this.camera.updateProjectionMatrix();
    this.#isDirty = this.#isUnframed = true;
    this.#last.draw = -Infinity;
  }

  /** Once for each change, when its panels and models have loaded. */
  #frame(dt) {
    const { things, parts } = this.simulation;
    if (this.#isUnframed && !things.loading.size) {
      const shown = things.node.children.filter(({ visible }) => visible);
      this.framing.fit(shown, new THREE.Vector3(...(parts.get("avatar")?.position ?? [])));
      this.#isUnframed = false;
    }
    if (!this.renderer.xr.isPresenting) this.framing.step(dt);
  }

  #find(look) {
    if (look === "away") return null;
    return (this.simulation.things.get(look)?.node ?? this.camera).getWorldPosition(new THREE.Vector3());
  }

  #step(now) {
    const { simulation, avatar, renderer } = this;
    const dt = Math.min((now - this.#last.step) / 1000, MAX_STEP_SECONDS);
    this.#last.step = now;
    this.headset.step();
    this.#frame(dt);
    const hasMoved = [simulation.step(dt), avatar.step(dt, (look) => this.#find(look))].includes(true);
    this.#isDirty ||= hasMoved;
    if (simulation.pulse >= 0) {
      this.#takePictures(now);
      const isDue = !this.isSoftware || now - this.#last.draw > SOFTWARE_FRAME_MS;
      if (renderer.xr.isPresenting || (this.#isDirty && isDue)) this.#draw();
      else if (!this.#isDirty) this.#noteShown();
    }
    this.#tell(now);
  }

  #draw() {
    for (const thing of this.simulation.things.values()) thing.uprightLabel();
    this.surroundings.centre(this.orbit.target);
    this.renderer.render(this.scene, this.camera);
    this.#isDirty = false;
    this.#last.draw = performance.now();
    this.#noteShown();
  }

  #noteShown() {
    if (!this.#line && this.simulation.isSettled && !this.renderer.getContext().isContextLost()) {
      this.#shown = this.simulation.pulse;
    }
  }

  /** A picture waits for models to load and for the avatar to arrive. */
  #takePictures(now) {
    const isReady = this.simulation.isSettled && !this.avatar.isWalking;
    if (!this.#allowed.length || (!isReady && now - this.#allowed[0].at < MAX_SETTLING_MS)) return;
    const { asked } = this.#allowed.shift();
    this.simulation.report();
    try {
      this.send({ type: "capture", id: asked.id, images: capture(this, asked) });
    } catch ({ message }) {
      this.send({ type: "capture", id: asked.id, error: message.slice(0, 400) });
    }
    this.#resize();
  }

  #tell(now) {
    const { viewers, isPaused } = this.simulation;
    const problems = this.simulation.problems.slice(0, 10).map((text) => text.slice(0, 500));
    const facts = [
      `${this.entity.name} ${this.avatar.doing}`,
      isPaused && "paused",
      this.#untold > 0 && `${count(this.#untold, "action")} still to be told`,
      viewers > 1 && `${viewers} viewers`,
    ];
    this.overlay.show(this.#line ?? facts.filter(Boolean).join(" · "), this.#refusal ? [this.#refusal] : problems);

    const camera = [...this.#find("user").clampScalar(-1000, 1000)].map((it) => +it.toFixed(1));
    const status = { type: "status", shown: this.#shown, problems, camera };
    const isNews = JSON.stringify(status) !== this.#last.said;
    if (isNews && now - this.#last.status > STATUS_MS && !this.#line && this.send(status)) {
      Object.assign(this.#last, { status: now, said: JSON.stringify(status) });
    }
  }
}
