// How the avatar stands, walks and gestures. Each gives the angles that differ from REST.

const { sin, cos, abs, max } = Math;

const arm = (side, Forward, Out, Twist, Bend) =>
  Object.fromEntries(Object.entries({ Forward, Out, Twist, Bend }).map(([key, angle]) => [side + key, angle]));
const arms = (...angles) => ({ ...arm("left", ...angles), ...arm("right", ...angles) });
const crouch = (by) => ({
  leftStep: by,
  rightStep: by,
  leftKnee: 2 * by,
  rightKnee: 2 * by,
  rise: 0.5 * (cos(by) - 1),
});

export const REST = {
  ...{ sway: 0, lean: 0, twist: 0, tilt: 0, nod: 0, turn: 0, cock: 0 },
  ...arms(0, 0.16, 0, 0.25),
  ...crouch(0),
};

/** Added to the pose, times the intensity. */
export const BEARINGS = {
  attentive: { lean: 0.12, nod: -0.1 },
  calm: {},
  concerned: { lean: 0.1, nod: 0.2, cock: -0.12 },
  curious: { lean: 0.1, cock: 0.35 },
  excited: { lean: -0.08, leftOut: 0.3, rightOut: 0.3, leftBend: 0.8, rightBend: 0.8 },
  happy: { cock: 0.12, nod: -0.06 },
  thoughtful: { nod: -0.22, cock: -0.15, turn: 0.25 },
};

export const walking = (phase) => ({
  leftStep: 0.6 * sin(phase),
  rightStep: -0.6 * sin(phase),
  leftKnee: 0.9 * max(0, cos(phase)),
  rightKnee: 0.9 * max(0, -cos(phase)),
  leftForward: -0.55 * sin(phase),
  rightForward: 0.55 * sin(phase),
  rise: 0.03 * (abs(cos(phase)) - 1),
  lean: 0.07,
  twist: 0.08 * sin(phase),
});

/** For each gesture: what it is called, how many seconds it lasts, and its pose `t` seconds in. */
export const GESTURES = {
  wave: [
    "waves",
    2.8,
    (t) => ({ ...arm("right", 0.2, 1.75, 1.4, 0.75 + 0.45 * sin(t * 9)), cock: -0.12, tilt: -0.06 }),
  ],
  greet: ["bows", 2, (t) => ({ ...arm("right", 0.5, 0.1, -1.1, 1.6), lean: 0.55 * sin((t * Math.PI) / 2) })],
  nod: ["nods", 1.6, (t) => ({ nod: 0.15 + 0.32 * sin(t * 10) })],
  no: ["says no", 1.8, (t) => ({ turn: 0.6 * sin(t * 9) })],
  point: ["points", 2.6, () => ({ ...arm("right", 1.55, 0.05, 0, 0.05), twist: 0.15 })],
  shrug: ["shrugs", 1.8, () => ({ ...arms(0.1, 0.4, 0.9, 1.7), cock: 0.25, nod: -0.08 })],
  celebrate: ["celebrates", 2.6, (t) => ({ ...arms(0.2, 2.3, 1.4, 0.2), rise: 0.22 * abs(sin(t * 6)), nod: -0.2 })],
  explain: [
    "explains",
    3.6,
    (t) => ({
      ...arm("left", 0.4, 0.3, 0.5 + 0.3 * sin(t * 3), 1.2 + 0.35 * sin(t * 4)),
      ...arm("right", 0.4, 0.3, 0.5 - 0.3 * sin(t * 3), 1.2 + 0.35 * cos(t * 3.3)),
      nod: 0.07 * sin(t * 5),
    }),
  ],
  dance: [
    "dances",
    5,
    (t) => ({
      ...arm("left", 0.3, 1.2 + 0.8 * sin(t * 5), 1.2, 1),
      ...arm("right", 0.3, 1.2 - 0.8 * sin(t * 5), 1.2, 1),
      ...crouch(0.3 + 0.25 * sin(t * 10)),
      sway: 0.09 * sin(t * 5),
      tilt: 0.16 * sin(t * 5),
      twist: 0.3 * sin(t * 2.5),
    }),
  ],
  thinking: [
    "thinks",
    3.2,
    (t) => ({ ...arm("right", 1.1, 0, -0.55, 1.75 + 0.08 * sin(t * 7)), ...arm("left", 0.4, 0, -1.2, 1.4), cock: 0.2 }),
  ],
  handRaising: ["raises a hand", 2.6, () => ({ ...arm("right", 0.2, 2.5, 1.4, 0.3), tilt: -0.14 })],
  cheering: ["cheers", 2.8, (t) => ({ ...arms(0.2, 1.8 + 0.4 * sin(t * 9), 1.4, 0.8 - 0.5 * sin(t * 9)), nod: -0.15 })],
  clapping: ["claps", 2.6, (t) => arms(0.75, 0, -0.5 + 0.36 * sin(t * 15), 1.1)],
};
