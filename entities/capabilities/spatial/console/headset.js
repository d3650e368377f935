// WebXR: the same scene in a headset, with a ray from each controller.

import * as THREE from "three";
import { button } from "../core/widgets.js";
import { Hand } from "./hand.js";

const MODE = "immersive-vr";
const STANDS_AT = 2.6;

export class Headset {
  #hands = [];

  constructor({ renderer, scene, camera, orbit, simulation, deeds }, signal) {
    this.camera = camera;
    const { xr } = renderer;
    const rig = new THREE.Group();
    scene.add(rig.add(camera));

    for (const controller of [0, 1].map((index) => xr.getController(index))) {
      const hand = new Hand(simulation.things, { ...deeds, read() {} });
      const beam = new THREE.BufferGeometry().setFromPoints([new THREE.Vector3(), new THREE.Vector3(0, 0, -3)]);
      rig.add(controller.add(new THREE.Line(beam)));
      controller.addEventListener("selectstart", () => hand.press(this.#caster(controller)));
      controller.addEventListener("selectend", () => hand.isGripping && hand.release());
      this.#hands.push([hand, controller]);
    }

    async function enter() {
      const session = await navigator.xr.requestSession(MODE, { requiredFeatures: ["local-floor"] });
      signal.addEventListener("abort", () => xr.getSession()?.end());
      orbit.saveState();
      xr.enabled = true;
      await xr.setSession(session);
      rig.position.z = STANDS_AT;
    }
    xr.addEventListener("sessionend", () => {
      rig.position.z = 0;
      orbit.reset();
      deeds.resize();
    });

    this.button = Object.assign(button("Enter VR", enter), { hidden: true });
    navigator.xr?.isSessionSupported(MODE).then(
      (isSupported) => (this.button.hidden = !isSupported),
      () => {}, // a browser's policy may forbid the question
    );
  }

  #caster(controller) {
    return Object.assign(new THREE.Raycaster().setFromXRController(controller), { camera: this.camera });
  }

  step() {
    for (const [hand, controller] of this.#hands) if (hand.isGripping) hand.drag(this.#caster(controller), true);
  }
}
