// Bodies and joints, in Rapier. Only the lead viewer runs this, and it loads Rapier only for a world with bodies.

import * as THREE from "three";

const STEP = 1 / 60;
const MODES = { dynamic: "dynamic", fixed: "fixed", kinematic: "kinematicPositionBased" };
const ZERO = new THREE.Vector3();
const ONE = new THREE.Vector3(1, 1, 1);

let loading;
let R;

function poseOf(matrix) {
  const pose = { position: new THREE.Vector3(), rotation: new THREE.Quaternion(), scale: new THREE.Vector3() };
  matrix.decompose(pose.position, pose.rotation, pose.scale);
  return pose;
}

function worldPose(node) {
  node.updateWorldMatrix(true, false);
  return poseOf(node.matrixWorld);
}

function outline(mesh, scale, isDynamic) {
  const { shape, size = [1, 1, 1] } = mesh.userData.described ?? {};
  const [x, y, z] = new THREE.Vector3(...size).multiply(scale).divideScalar(2);
  const isRound = Math.abs(x - z) < 1e-4;
  if (shape === "box") return R.ColliderDesc.cuboid(x, y, z);
  if (shape === "sphere" && isRound && Math.abs(x - y) < 1e-4) return R.ColliderDesc.ball(x);
  if ((shape === "cylinder" || shape === "cone") && isRound) return R.ColliderDesc[shape](y, x);
  const { attributes, index } = mesh.geometry;
  const points = new Float32Array(attributes.position.count * 3);
  for (let at = 0; at < attributes.position.count; at++) {
    const point = new THREE.Vector3().fromBufferAttribute(attributes.position, at);
    point.multiply(scale).toArray(points, at * 3);
  }
  if (isDynamic) return R.ColliderDesc.convexHull(points);
  return R.ColliderDesc.trimesh(points, Uint32Array.from(index?.array ?? Array(points.length / 3).keys()));
}

export class Physics {
  problems = [];
  #world = null;
  #bodies = new Map(); // from a thing
  #joints = new Map(); // by id
  #motors = new WeakMap(); // what programs have set, until the joint is edited
  #owed = 0;

  get isLoaded() {
    return Boolean(R);
  }

  load() {
    loading ??= import("rapier").then(async (rapier) => {
      await rapier.init();
      R = rapier;
    });
    return loading;
  }

  /** Build it all anew from the scene as it stands. What was moving goes on moving. */
  rebuild(things, joints) {
    const speeds = new Map([...this.#bodies].map(([thing, body]) => [thing, [body.linvel(), body.angvel()]]));
    this.clear();
    const solid = [...things.values()].filter(({ data }) => data.physics);
    if (!R || !solid.length) return;
    this.#world = new R.World({ x: 0, y: -9.81, z: 0 });
    this.#world.createCollider(R.ColliderDesc.cuboid(1000, 5, 1000).setTranslation(0, -5, 0));
    for (const thing of solid) this.#addBody(thing, thing.wasPut ? undefined : speeds.get(thing));
    for (const joint of joints) this.#addJoint(joint, things.get(joint.a), things.get(joint.b));
  }

  clear() {
    this.#world?.free();
    this.#world = null;
    this.#bodies.clear();
    this.#joints.clear();
    this.problems = [];
  }

  #addBody(thing, speeds) {
    const [linear, angular] = speeds ?? [ZERO, ZERO];
    const { mode, mass, restitution, friction, damping, gravity } = thing.data.physics;
    const { position, rotation } = worldPose(thing.node);
    const wanted = R.RigidBodyDesc[MODES[mode]]()
      .setTranslation(...position)
      .setRotation(rotation)
      .setLinvel(linear.x, linear.y, linear.z)
      .setAngvel(angular)
      .setLinearDamping(damping)
      .setAngularDamping(damping + 0.2)
      .setGravityScale(gravity)
      .setCcdEnabled(true);
    const body = this.#world.createRigidBody(wanted);
    const toBody = new THREE.Matrix4().compose(position, rotation, ONE).invert();
    const meshes = []; // cards take no shadow, and are not solid
    thing.node.updateWorldMatrix(false, true);
    thing.node.traverse((part) => part.isMesh && part.receiveShadow && !part.isInstancedMesh && meshes.push(part));
    for (const mesh of meshes) {
      const local = poseOf(toBody.clone().multiply(mesh.matrixWorld));
      try {
        const collider = outline(mesh, local.scale, mode === "dynamic");
        collider.setTranslation(...local.position).setRotation(local.rotation);
        collider
          .setMass(mass / meshes.length)
          .setRestitution(restitution)
          .setFriction(friction);
        this.#world.createCollider(collider.setRestitutionCombineRule(R.CoefficientCombineRule.Max), body);
      } catch {
        this.problems.push(`A part of ${thing.data.id} has no volume, so nothing collides with it.`);
      }
    }
    if (!body.numColliders()) body.setAdditionalMassProperties(mass, ZERO, ONE, new THREE.Quaternion(), true);
    this.#bodies.set(thing, body);
    thing.wasPut = false;
  }

  #addJoint(data, a, b) {
    const [first, second] = [worldPose(a.node), worldPose(b.node)];
    const anchors = [first.scale.multiply(new THREE.Vector3(...data.anchorA))];
    anchors.push(second.scale.multiply(new THREE.Vector3(...data.anchorB)));
    const axis = new THREE.Vector3(...data.axis).normalize();
    const axisOfB = axis.clone().applyQuaternion(first.rotation).applyQuaternion(second.rotation.invert());
    const wanted = {
      hinge: () => R.JointData.revoluteWithAxes(...anchors, axis, axisOfB),
      slider: () => R.JointData.prismatic(...anchors, axis),
      ball: () => R.JointData.spherical(...anchors),
      spring: () => R.JointData.spring(data.length, data.stiffness, data.damping, ...anchors),
      rope: () => R.JointData.rope(data.length, ...anchors),
    }[data.type]();
    const joint = this.#world.createImpulseJoint(wanted, this.#bodies.get(a), this.#bodies.get(b), true);
    joint.setContactsEnabled(data.type === "rope" || data.type === "spring");
    if (data.limits) joint.setLimits(...data.limits);
    this.#joints.set(data.id, joint);
    const motor = this.#motors.get(data) ?? data.motor;
    if (motor) this.drive(data, motor);
  }

  drive(data, motor) {
    this.#motors.set(data, motor);
    const joint = this.#joints.get(data.id);
    joint?.configureMotorVelocity(motor.velocity, Math.max(motor.strength, 1e-6));
    for (const body of joint && motor.velocity ? [joint.body1(), joint.body2()] : []) body.wakeUp();
  }

  push(thing, impulse, torque) {
    const body = this.#bodies.get(thing);
    body?.applyImpulse(new THREE.Vector3(...impulse), true);
    body?.applyTorqueImpulse(new THREE.Vector3(...torque), true);
  }

  /** Return whether anything moved. */
  step(dt) {
    if (!this.#world) return false;
    for (const [thing, body] of this.#bodies) this.#lead(thing, body);
    for (this.#owed += dt; this.#owed >= STEP; this.#owed -= STEP) this.#world.step();
    const moving = [...this.#bodies].filter(([thing, body]) => body.isDynamic() && !body.isSleeping() && !thing.isHeld);
    for (const [{ node }, body] of moving) {
      node.parent.worldToLocal(node.position.copy(body.translation()));
      const { x, y, z, w } = body.rotation();
      node.quaternion.set(x, y, z, w).premultiply(worldPose(node.parent).rotation.invert());
    }
    return moving.length > 0;
  }

  /** A body follows its thing when a person or a program has moved that. */
  #lead(thing, body) {
    if (!thing.isHeld && !thing.wasPut && !body.isKinematic()) return;
    const { position, rotation } = worldPose(thing.node);
    thing.wasPut = false;
    if (body.isKinematic()) {
      body.setNextKinematicTranslation(position);
      return body.setNextKinematicRotation(rotation);
    }
    body.setTranslation(position, true);
    body.setRotation(rotation, true);
    body.setLinvel(ZERO, true);
    body.setAngvel(ZERO, true);
  }
}
