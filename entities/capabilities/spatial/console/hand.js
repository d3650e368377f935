// Pressing, sliding and carrying, along a ray from the mouse, a finger or a headset's controller.

import * as THREE from "three";
import { sliderValue } from "./cards.js";

const CLICK_METRES = 0.03;

export class Hand {
  #grip = null;

  /** `deeds` has use(thing, value), move(thing), read(thing) and redraw(). */
  constructor(things, deeds) {
    this.things = things;
    this.deeds = deeds;
  }

  get isGripping() {
    return Boolean(this.#grip);
  }

  /** The nearest thing on the ray, if it or something that it is part of can be handled. */
  find(caster) {
    caster.params.Line.threshold = 0.02;
    for (const { object, point, distance } of caster.intersectObject(this.things.node)) {
      const chain = [object];
      object.traverseAncestors((above) => chain.push(above));
      if (chain.some(({ visible }) => !visible)) continue;
      const things = chain.map(({ userData }) => userData.thing).filter(Boolean);
      const thing = things.find(({ data }) => data.control || data.grabbable || data.panel);
      return thing && { thing, point, distance, object };
    }
  }

  press(caster) {
    const found = this.find(caster);
    if (!found) return false;
    const { thing, point, object } = found;
    const facing = thing.data.control ? object.getWorldDirection(new THREE.Vector3()) : caster.ray.direction.clone();
    this.#grip = {
      ...found,
      plane: new THREE.Plane().setFromNormalAndCoplanarPoint(facing, point),
      offset: thing.node.getWorldPosition(new THREE.Vector3()).sub(point),
      frame: object.matrixWorld.clone().invert(),
      clearance: Math.max(
        0,
        thing.node.getWorldPosition(new THREE.Vector3()).y - new THREE.Box3().setFromObject(thing.node).min.y,
      ),
    };
    this.drag(caster);
    return true;
  }

  /** A controller carries a thing at the distance where it took it. The mouse moves it across the view. */
  drag({ ray }, keepsDistance = false) {
    const { thing, plane, point, distance, offset, frame, clearance } = this.#grip;
    const { control, grabbable } = thing.data;
    const to =
      keepsDistance && !control
        ? ray.at(distance, new THREE.Vector3())
        : ray.intersectPlane(plane, new THREE.Vector3());
    if (!to) return;
    if (control?.type === "slider") {
      control.value = this.#grip.value = sliderValue(control, to.applyMatrix4(frame).x);
      thing.dress();
    } else if (!control && grabbable && (thing.isHeld ||= to.distanceTo(point) > CLICK_METRES)) {
      to.add(offset).y = Math.max(to.y, clearance);
      thing.node.parent?.worldToLocal(thing.node.position.copy(to));
    }
    this.deeds.redraw();
  }

  release() {
    const { thing, value } = this.#grip;
    const { control, panel } = thing.data;
    this.#grip = null;
    if (thing.isHeld) {
      Object.assign(thing, { isHeld: false, wasPut: true });
      this.deeds.move(thing);
    } else if (control?.type === "toggle")
      this.deeds.use(thing, control.value > control.min ? control.min : control.max);
    else if (control) this.deeds.use(thing, value ?? control.value);
    else if (panel) this.deeds.read(thing);
  }
}

/** What the hand does not take is left to the camera. */
export function followPointer(canvas, camera, orbit, hand) {
  function caster({ clientX, clientY }) {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const caster = new THREE.Raycaster();
    const point = new THREE.Vector2((2 * (clientX - left)) / width - 1, 1 - (2 * (clientY - top)) / height);
    caster.setFromCamera(point, camera);
    return caster;
  }
  function onDown(event) {
    if (event.button || !event.isPrimary || !hand.press(caster(event))) return;
    orbit.enabled = false;
    canvas.setPointerCapture(event.pointerId);
  }
  function onUp({ isPrimary }) {
    if (!isPrimary) return;
    if (hand.isGripping) hand.release();
    orbit.enabled = true;
  }
  canvas.addEventListener("pointerdown", onDown, { capture: true });
  canvas.addEventListener("pointermove", (event) => {
    if (hand.isGripping) hand.drag(caster(event));
    else if (!event.buttons) canvas.style.cursor = hand.find(caster(event)) ? "pointer" : "";
  });
  canvas.addEventListener("pointerup", onUp);
  canvas.addEventListener("pointercancel", onUp);
}
