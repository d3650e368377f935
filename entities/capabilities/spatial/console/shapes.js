// Solids: the shapes that an Entity describes, and the models that the bridge serves.

import * as THREE from "three";
import { RoundedBoxGeometry } from "three/addons/geometries/RoundedBoxGeometry.js";
import { request } from "../core/api.js";
import { box, sheet, texture } from "./paint.js";

const STRIPES = ["#e5484d", "#fff", "#f7d348", "#fff", "#3d7bf2", "#fff"];
const PIPS = ["4", "08", "048", "0268", "02468", "023568"];

function geometryOf({ shape, size: [x, y, z], vertices, indices }) {
  if (vertices) {
    const geometry = new THREE.BufferGeometry().setIndex(indices?.length ? indices : null);
    return geometry.setAttribute("position", new THREE.Float32BufferAttribute(vertices, 3));
  }
  if (shape === "box") return new RoundedBoxGeometry(x, y, z, 2, Math.min(0.02, Math.min(x, y, z) / 8));
  if (shape === "sphere") return new THREE.SphereGeometry(0.5, 32, 20).scale(x, y, z);
  if (shape !== "torus") return new THREE.CylinderGeometry(shape === "cone" ? 0 : 0.5, 0.5, 1, 32).scale(x, y, z);
  const tube = Math.min(y / 2, x / 5);
  return new THREE.TorusGeometry(x / 2 - tube, tube, 14, 40).rotateX(Math.PI / 2).scale(1, y / 2 / tube, z / x);
}

/** Six cells side by side: a box shows one on each face, and other shapes wrap them all around. */
function patterned(geometry, pattern) {
  const pen = sheet(768, 128);
  box(pen, "#fff", 0, 0, 768, 128);
  [0, 5, 1, 4, 2, 3].forEach((pips, cell) => {
    if (pattern === "stripes") return box(pen, STRIPES[cell], cell * 128, 0, 128, 128);
    for (const at of [...PIPS[pips]].map(Number))
      box(pen, "#222", cell * 128 + 22 + (at % 3) * 31, 22 + ~~(at / 3) * 31, 22, 22, 11);
  });
  const { uv } = geometry.attributes;
  if (geometry.groups.length === 6) {
    for (const { start, count, materialIndex } of geometry.groups) {
      for (let at = start; at < start + count; at++) uv.setX(at, (uv.getX(at) + materialIndex) / 6);
    }
  }
  return texture(pen);
}

export function place(object, { position, rotation, scale }) {
  object.position.fromArray(position);
  object.rotation.set(...rotation);
  object.scale.fromArray(scale);
  return object;
}

export function shape(described, pattern) {
  const geometry = geometryOf(described);
  if (described.shape === "line") return new THREE.Line(geometry, new THREE.LineBasicMaterial());
  const material = new THREE.MeshStandardMaterial({ map: pattern ? patterned(geometry, pattern) : null });
  if (described.shape === "mesh") {
    geometry.computeVertexNormals();
    Object.assign(material, { side: THREE.DoubleSide, flatShading: true });
  }
  const { instances } = described;
  const mesh = instances
    ? new THREE.InstancedMesh(geometry, material, instances.length)
    : new THREE.Mesh(geometry, material);
  instances?.forEach((transform, index) => {
    const copy = place(new THREE.Object3D(), transform);
    copy.updateMatrix();
    if (mesh instanceof THREE.InstancedMesh) mesh.setMatrixAt(index, copy.matrix);
  });
  return Object.assign(mesh, { castShadow: true, receiveShadow: true, userData: { described } });
}

export function finish(material, { color, roughness, metalness, opacity, emissive = color, glow }) {
  material.color.set(color);
  material.emissive?.set(emissive).multiplyScalar(glow);
  if (material.transparent !== opacity < 1) material.needsUpdate = true;
  Object.assign(material, { roughness, metalness, opacity, transparent: opacity < 1 });
}

/** A GLB must hold all that it needs: an address inside one is never fetched. */
export async function model({ url, fit }) {
  const [{ GLTFLoader }, response] = await Promise.all([
    import("three/addons/loaders/GLTFLoader.js"),
    request("GET", `.${url}`),
  ]);
  const manager = new THREE.LoadingManager().setURLModifier((it) => (it.startsWith("blob:") ? it : "blob:refused"));
  const { scene } = await new GLTFLoader(manager).parseAsync(await response.arrayBuffer(), "");
  const lights = [];
  scene.traverse((part) =>
    part instanceof THREE.Light ? lights.push(part) : (part.castShadow = part.receiveShadow = true),
  );
  for (const light of lights) light.removeFromParent();
  const bounds = new THREE.Box3().setFromObject(scene);
  if (fit && !bounds.isEmpty()) {
    const scale = fit / (Math.max(...bounds.getSize(new THREE.Vector3())) || 1);
    scene.scale.setScalar(scale);
    bounds.getCenter(scene.position).setY(bounds.min.y).multiplyScalar(-scale);
  }
  return scene;
}
