// Steps the camera back so that what the Entity adds is in view, until the person takes the camera over.

import * as THREE from "three";

const CENTRE = new THREE.Vector3(0, 1.05, 0);
const TILT = 0.135;
const NEAREST = 5.2;
const FARTHEST = 16;
const MARGIN = 1.04;
const CLICK_METRES = 0.05;
const isStill = matchMedia("(prefers-reduced-motion: reduce)");

export class Framing {
  #distance = NEAREST;
  #wanted = NEAREST;
  #isOn = true;
  #heldAt = null;

  constructor({ camera, orbit }) {
    this.camera = camera;
    this.orbit = orbit;
    // Only a move of the camera takes it over. A click does not.
    orbit.addEventListener("start", () => (this.#heldAt = camera.position.clone()));
    orbit.addEventListener("end", () => {
      if (this.#heldAt?.distanceTo(camera.position) > CLICK_METRES) this.#isOn = false;
      this.#heldAt = null;
    });
    this.#place();
  }

  /** Something far off, such as a ball that rolled away, is left out. */
  fit(objects, avatarAt) {
    const rise = Math.tan(THREE.MathUtils.degToRad(this.camera.getEffectiveFOV() / 2)) / MARGIN;
    const body = new THREE.Box3(new THREE.Vector3(-0.6, 0.3, 0), new THREE.Vector3(0.6, 1.7, 0)).translate(avatarAt);
    const needs = [body, ...objects.map((object) => new THREE.Box3().setFromObject(object))]
      .filter((box) => !box.isEmpty())
      .map(({ min, max }) => max.z + Math.max(Math.max(max.x, -min.x) / this.camera.aspect, max.y - CENTRE.y) / rise);
    this.#wanted = Math.max(NEAREST, ...needs.filter((distance) => distance < FARTHEST));
  }

  resume() {
    this.#isOn = true;
    this.#place();
  }

  step(dt) {
    if (!this.#isOn || this.#heldAt || Math.abs(this.#wanted - this.#distance) < 0.01) return;
    this.#distance = isStill.matches ? this.#wanted : THREE.MathUtils.damp(this.#distance, this.#wanted, 3, dt);
    this.#place();
  }

  #place() {
    this.camera.position.set(0, TILT, 1).multiplyScalar(this.#distance).add(this.orbit.target.copy(CENTRE));
    this.orbit.update();
  }
}
