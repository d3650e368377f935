// The avatar's body: a small robot, 1.6 m tall, that faces +z. A pose is a flat record of angles.

import * as THREE from "three";
import { RoundedBoxGeometry } from "three/addons/geometries/RoundedBoxGeometry.js";
import { box, sheet, unlit } from "./paint.js";

const HIPS = 0.52;
const GLOW = "#8ff3ff";

// Each eye is `open` tall and slanted by `brow`, and `arch` draws it as a smile. The mouth curves by `smile`.
const CALM = { open: 1, brow: 0, arch: 0, smile: 0.5, uneven: 0, gaze: 0, gape: 0, blush: 0 };
const FACES = {
  attentive: { open: 1.35, smile: 0.25 },
  calm: {},
  concerned: { brow: 1, smile: -0.9, open: 0.85 },
  curious: { uneven: 1, open: 1.2, smile: 0.1, gape: 0.35 },
  excited: { open: 1.45, smile: 1, gape: 1, blush: 1 },
  happy: { arch: 1, smile: 1.4, blush: 1 },
  thoughtful: { open: 0.55, gaze: 1, smile: -0.1, uneven: 0.4 },
};

export class Figure {
  node = new THREE.Group();
  #face = sheet(320, 224);
  #painted;

  constructor(hue) {
    const finish = (color, roughness) => new THREE.MeshStandardMaterial({ color, roughness });
    const shell = finish("#f7f7fb", 0.38);
    const trim = finish(new THREE.Color().setHSL(hue / 360, 0.62, 0.56, THREE.SRGBColorSpace), 0.45);
    const dark = finish("#2a2d40", 0.5);
    const glow = Object.assign(finish("#000", 0.5), { emissive: new THREE.Color(GLOW) });
    const ball = (radius) => new THREE.SphereGeometry(radius, 24, 16);
    const limb = (radius, length) => new THREE.CapsuleGeometry(radius, length, 6, 16);
    const block = (x, y, z, radius) => new RoundedBoxGeometry(x, y, z, 5, radius);

    this.hips = pivot(this.node, 0, HIPS);
    this.chest = pivot(this.hips, 0, 0.04);
    add(this.hips, ball(0.17).scale(1, 0.6, 0.82), dark, 0, 0.02);
    add(this.chest, block(0.43, 0.46, 0.33, 0.15), shell, 0, 0.25);
    add(this.chest, block(0.22, 0.16, 0.06, 0.03), trim, 0, 0.27, 0.148);
    add(this.chest, ball(0.034).scale(1, 1, 0.4), glow, 0, 0.27, 0.178);
    add(this.chest, limb(0.06, 0.06), dark, 0, 0.5);

    this.head = pivot(this.chest, 0, 0.52);
    this.head.rotation.order = "YXZ";
    add(this.head, block(0.58, 0.44, 0.44, 0.15), shell, 0, 0.22);
    add(this.head, new RoundedBoxGeometry(0.47, 0.32, 0.24, 5, 0.11), finish("#12142a", 0.8), 0, 0.215, 0.118);
    add(this.head, limb(0.009, 0.08), dark, 0, 0.47);
    add(this.head, ball(0.034), trim, 0, 0.54);
    this.screen = add(this.head, new THREE.PlaneGeometry(0.4, 0.28), new THREE.MeshBasicMaterial(unlit(this.#face)));
    this.screen.position.set(0, 0.215, 0.24);
    this.screen.castShadow = false;

    this.sides = Object.entries({ left: 1, right: -1 }).map(([name, sign]) => {
      add(this.head, ball(0.085).scale(0.5, 1, 1), trim, sign * 0.29, 0.21);
      const shoulder = pivot(this.chest, sign * 0.255, 0.38);
      shoulder.rotation.order = "XZY";
      add(shoulder, ball(0.068), trim);
      add(shoulder, limb(0.048, 0.13), shell, 0, -0.11);
      const elbow = pivot(shoulder, 0, -0.22);
      add(elbow, ball(0.043), dark);
      add(elbow, limb(0.05, 0.09), shell, 0, -0.1);
      add(elbow, ball(0.064).scale(0.9, 1.1, 1), trim, 0, -0.225);
      const hip = pivot(this.hips, sign * 0.1, -0.02);
      add(hip, limb(0.066, 0.1), shell, 0, -0.11);
      const knee = pivot(hip, 0, -0.22);
      add(knee, ball(0.055), dark);
      add(knee, limb(0.066, 0.08), shell, 0, -0.115);
      add(knee, block(0.16, 0.1, 0.25, 0.048), trim, 0, -0.23, 0.035);
      return { name, sign, shoulder, elbow, hip, knee };
    });
  }

  /** An arm swings `Forward`, lifts `Out`, turns its elbow outward by `Twist`, and has a `Bend`. */
  strike(pose) {
    this.hips.position.set(pose.sway, HIPS + pose.rise, 0);
    this.chest.rotation.set(pose.lean, pose.twist, pose.tilt);
    this.head.rotation.set(pose.nod, pose.turn, pose.cock);
    for (const { name, sign, shoulder, elbow, hip, knee } of this.sides) {
      shoulder.rotation.set(-pose[`${name}Forward`], sign * pose[`${name}Twist`], sign * pose[`${name}Out`]);
      elbow.rotation.x = -pose[`${name}Bend`];
      hip.rotation.x = -pose[`${name}Step`];
      knee.rotation.x = pose[`${name}Knee`];
    }
  }

  /** Return whether the face changed. */
  express(emotion, intensity, { isBlinking, voice }) {
    if (this.#painted === (this.#painted = [emotion, intensity, isBlinking, voice].join())) return false;
    const share = (key) => CALM[key] + ((FACES[emotion][key] ?? CALM[key]) - CALM[key]) * Math.min(1, intensity * 1.4);
    const face = Object.fromEntries(Object.keys(CALM).map((key) => [key, share(key)]));
    const pen = this.#face;
    pen.reset();
    Object.assign(pen, { strokeStyle: GLOW, lineCap: "round", lineWidth: 13, shadowColor: "#35c9dd", shadowBlur: 14 });
    for (const side of [-1, 1]) {
      const [x, y] = [160 + side * 66 + face.gaze * 14, 92 - face.gaze * 12];
      const tall = isBlinking ? 10 : 58 * face.open * (1 + side * face.uneven * 0.22);
      if (face.arch > 0.5) pen.stroke(new Path2D(`M${x - 25} ${y + 12}q25 -52 50 0`));
      else box(pen, GLOW, x - 21, y - tall / 2, 42, tall, 21);
      if (face.brow > 0.2)
        pen.stroke(new Path2D(`M${x - side * 20} ${y - 44 - face.brow * 14}L${x + side * 26} ${y - 42}`));
      if (face.blush > 0.2) box(pen, `rgb(255 130 170 / ${face.blush * 0.7})`, x + side * 26 - 20, 132, 40, 16, 8);
    }
    const gape = Math.max(voice, face.gape);
    const half = 18 + 12 * Math.abs(face.smile);
    const lips = `M${160 - half} ${162 - face.smile * 5}q${half} ${face.smile * 24 + gape * 34} ${2 * half} 0`;
    Object.assign(pen, { lineWidth: 10, lineJoin: "round", fillStyle: GLOW });
    pen.stroke(new Path2D(gape > 0.2 ? `${lips}z` : lips));
    if (gape > 0.2) pen.fill(new Path2D(lips));
    return (this.screen.material.map.needsUpdate = true);
  }
}

function pivot(parent, x, y) {
  const node = new THREE.Group();
  node.position.set(x, y, 0);
  parent.add(node);
  return node;
}

function add(parent, geometry, material, x = 0, y = 0, z = 0) {
  const mesh = Object.assign(new THREE.Mesh(geometry, material), { castShadow: true });
  mesh.position.set(x, y, z);
  parent.add(mesh);
  return mesh;
}
