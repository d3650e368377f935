// The sky, the ground and the light.

import * as THREE from "three";
import { box, sheet, texture } from "./paint.js";

// prettier-ignore
const PRESETS = {
  default:  { sky: "#a9bdf0", horizon: "#f1ecf6", ground: "#cfd2e6", lighting: "#fff4e4", sun: 2.0, fill: 1.0, fog: 0.04 },
  workshop: { sky: "#7f8ea3", horizon: "#d9dde2", ground: "#a3a6ab", lighting: "#ffffff", sun: 2.2, fill: 1.1, fog: 0.045, grid: 1 },
  cozy:     { sky: "#4a2c3a", horizon: "#d9a578", ground: "#94705a", lighting: "#ffd9ae", sun: 2.2, fill: 0.9, fog: 0.045 },
  nature:   { sky: "#5aa7ee", horizon: "#e2f2f3", ground: "#7fb565", lighting: "#fff3d0", sun: 2.3, fill: 1.0, fog: 0.035, grid: 0 },
  space:    { sky: "#020208", horizon: "#171233", ground: "#4a4763", lighting: "#e6e4ff", sun: 2.4, fill: 0.7, fog: 0.045, stars: true },
  party:    { sky: "#1a0740", horizon: "#b52f9b", ground: "#4b2a8c", lighting: "#8fefff", sun: 2.2, fill: 0.9, fog: 0.045, grid: 1, stars: true },
  focus:    { sky: "#15171d", horizon: "#2b2e37", ground: "#4c505c", lighting: "#ffffff", sun: 2.4, fill: 0.9, fog: 0.06, grid: 0 },
  night:    { sky: "#060c24", horizon: "#27386b", ground: "#34446b", lighting: "#b4c6ff", sun: 1.4, fill: 0.7, fog: 0.04, stars: true },
};
const WHITE = new THREE.Color("#fff");
const RADIUS = 400;
const SUN = new THREE.Vector3(3, 8, 7);

export class Surroundings {
  node = new THREE.Group();
  #sun = new THREE.DirectionalLight();
  #sky = new THREE.Mesh(
    new THREE.SphereGeometry(RADIUS, 24, 48),
    new THREE.MeshBasicMaterial({ vertexColors: true, side: THREE.BackSide, fog: false, toneMapped: false }),
  );
  #stars = stars();
  #fill;
  #shown;
  ground = new THREE.Mesh(new THREE.PlaneGeometry(RADIUS, RADIUS, 40, 40), new THREE.MeshLambertMaterial());

  /** Reflections take seconds to prepare without a GPU, so there a plain light stands in for them. */
  constructor({ scene, renderer, isSoftware }) {
    this.scene = scene;
    this.renderer = renderer;
    if (isSoftware) this.node.add((this.#fill = new THREE.HemisphereLight()));
    this.#sun.position.copy(SUN);
    this.#sun.castShadow = true;
    Object.assign(this.#sun.shadow, { radius: 3, normalBias: 0.03, intensity: 0.8 });
    Object.assign(this.#sun.shadow.camera, { left: -6, right: 6, top: 6, bottom: -6, far: 30 });
    this.#sun.shadow.mapSize.setScalar(1024);
    this.ground.rotation.x = -Math.PI / 2;
    this.ground.receiveShadow = true;
    this.#sky.renderOrder = 1; // after what hides most of it
    scene.add(this.node.add(this.#sun, this.#sun.target, this.#sky, this.#stars, this.ground));
    scene.fog = new THREE.FogExp2("#fff");
  }

  show(environment = { preset: "default" }) {
    if (this.#shown === (this.#shown = JSON.stringify(environment))) return;
    const look = { exposure: 1, grid: 0.5, ...PRESETS[environment.preset], ...environment };
    const [sky, ground] = [new THREE.Color(look.sky), new THREE.Color(look.ground)];
    const horizon = environment.sky ? sky.clone().offsetHSL(0, -0.05, 0.1) : new THREE.Color(look.horizon);
    const above = (height) => horizon.clone().lerp(sky, Math.min(1, Math.max(0, height) * 2.6) ** 0.8);

    const { position } = this.#sky.geometry.attributes;
    const colors = Array.from({ length: position.count }, (_, at) => above(position.getY(at) / RADIUS).toArray());
    this.#sky.geometry.setAttribute("color", new THREE.Float32BufferAttribute(colors.flat(), 3));
    this.#stars.visible = Boolean(look.stars);
    this.#sun.color.set(look.lighting);
    this.#sun.intensity = look.sun * 0.85;
    this.ground.material.map?.dispose();
    this.ground.material.map = Object.assign(tiles(look.grid), { anisotropy: this.#fill ? 1 : 8 });
    this.ground.material.color = ground;
    this.scene.fog.color = horizon;
    this.scene.fog.density = look.fog;
    this.renderer.toneMappingExposure = look.exposure;

    // The sky and ground light the shadows, paled so that things keep their own colours.
    const [high, low] = [above(0.2).lerp(WHITE, 0.5), ground.clone().multiplyScalar(0.6).lerp(WHITE, 0.15)];
    if (this.#fill) return Object.assign(this.#fill, { color: high, groundColor: low, intensity: look.fill * 2.8 });
    this.scene.environment?.dispose();
    this.scene.environment = reflections(high, low);
    this.scene.environmentIntensity = look.fill * 0.89;
  }

  /** Shadows are cast only near where the viewer looks. */
  centre({ x, z }) {
    this.#sun.position.copy(this.#sun.target.position.set(Math.round(x), 0, Math.round(z))).add(SUN);
  }
}

function tiles(strength) {
  const pen = sheet(128, 128);
  box(pen, "#fff", 0, 0, 128, 128);
  pen.strokeStyle = `rgb(0 0 30 / ${strength * 0.2})`;
  pen.lineWidth = 2;
  pen.strokeRect(0, 0, 128, 128);
  const map = Object.assign(texture(pen), { wrapS: THREE.RepeatWrapping, wrapT: THREE.RepeatWrapping });
  map.repeat.setScalar(RADIUS);
  return map;
}

function reflections(high, low) {
  const pen = sheet(128, 64);
  box(pen, high.getStyle(), 0, 0, 128, 32);
  box(pen, low.getStyle(), 0, 32, 128, 32);
  return Object.assign(texture(pen), { mapping: THREE.EquirectangularReflectionMapping });
}

function stars() {
  const points = Array.from({ length: 1500 }, (_, at) => {
    const height = 0.02 + 0.98 * Math.abs((Math.sin(at * 91.7) * 4375.85) % 1) ** 1.5;
    return new THREE.Vector3().setFromSphericalCoords(RADIUS * 0.9, Math.acos(height), at * 2.4);
  });
  const material = new THREE.PointsMaterial({ size: 1.6, sizeAttenuation: false, fog: false });
  return new THREE.Points(new THREE.BufferGeometry().setFromPoints(points), material);
}
