// Pictures of the scene for the Entity. They hold the 3D scene and nothing else of the page or the screen.

import * as THREE from "three";

const FIELD = 36;
const ASPECT = 4 / 3;
const MAX_CHARS = 1_800_000;
const DIRECTIONS = {
  perspective: [0.55, 0.42, 1],
  front: [0, 0.001, 1],
  back: [0, 0.001, -1],
  left: [-1, 0.001, 0],
  right: [1, 0.001, 0],
  top: [0, 1, 0.001],
};

function boundsOf(...objects) {
  const bounds = objects.reduce((all, object) => all.expandByObject(object), new THREE.Box3());
  if (bounds.isEmpty())
    bounds.setFromCenterAndSize(objects[0].getWorldPosition(new THREE.Vector3()), new THREE.Vector3(1, 1, 1));
  return bounds.getBoundingSphere(new THREE.Sphere());
}

/** How far a camera with this vertical field must be to see all of a sphere. */
const distanceFor = ({ radius }, field) => Math.max(radius, 0.02) / Math.sin(THREE.MathUtils.degToRad(field / 2));

function cameraFor(view, sphere, { position, lookAt, distance, projection }) {
  const centre = lookAt ? new THREE.Vector3(...lookAt) : sphere.center;
  const away = new THREE.Vector3(...DIRECTIONS[view]).setLength(distance ?? distanceFor(sphere, FIELD));
  const eye = position ? new THREE.Vector3(...position) : away.add(centre);
  const half = eye.distanceTo(centre) * Math.tan(THREE.MathUtils.degToRad(FIELD / 2));
  const camera =
    projection === "orthographic"
      ? new THREE.OrthographicCamera(-half * ASPECT, half * ASPECT, half, -half, 0.01, 5000)
      : new THREE.PerspectiveCamera(FIELD, ASPECT, Math.max(0.01, half / 20), 5000);
  camera.position.copy(eye);
  camera.lookAt(centre);
  return camera;
}

function jpeg(canvas) {
  for (const quality of [0.88, 0.6, 0.3]) {
    const [, data] = canvas.toDataURL("image/jpeg", quality).split(",");
    if (data.length <= MAX_CHARS) return data;
  }
  throw new Error("The picture is too large. Ask for a smaller size.");
}

/** It leaves the canvas at another size. */
export function capture({ renderer, scene, camera, avatar, simulation: { things } }, options) {
  if (renderer.xr.isPresenting) throw new Error("The person is in a headset.");
  const target = options.target === "avatar" ? avatar.node : things.get(options.target)?.node;
  if (options.target && !target) throw new Error(`${options.target} is gone.`);
  const sphere = target ? boundsOf(target) : boundsOf(avatar.node, things.node);
  const isAimed = target || options.position || options.lookAt || options.distance;
  const views = options.views.length ? options.views : [isAimed ? "perspective" : "current"];

  const restore = [];
  function lend(object, key, value) {
    restore.unshift([object, key, object[key]]);
    object[key] = value;
  }
  if (avatar.privateBubble) lend(avatar.privateBubble, "visible", false); // the picture may be for someone else
  const kept = new Set();
  target?.traverse((part) => kept.add(part));
  for (const root of [avatar.node, things.node]) {
    root.traverse((part) => {
      if (!part.material) return;
      if (options.isolate && !kept.has(part)) lend(part, "layers", Object.assign(new THREE.Layers(), { mask: 0 }));
      if (options.style === "wireframe" && part.isMesh) lend(part.material, "wireframe", true);
    });
  }
  try {
    return views.map((view) => {
      const eye = view === "current" ? camera : cameraFor(view, sphere, options);
      const aspect = view === "current" ? camera.aspect : ASPECT;
      lend(scene.fog, "density", Math.min(scene.fog.density, 0.3 / eye.position.distanceTo(sphere.center)));
      renderer.setDrawingBufferSize(
        Math.round(options.size * Math.min(1, aspect)),
        Math.round(options.size / Math.max(1, aspect)),
        1,
      );
      renderer.render(scene, eye);
      return jpeg(renderer.domElement);
    });
  } finally {
    for (const [object, key, value] of restore) object[key] = value;
  }
}
