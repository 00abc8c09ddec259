/** How far each point of the photo moves for each part of a pose. */

import type { Pose } from "../pose";
import type { Features, Point } from "./landmarks";

/** How far the jaw drops for each mouth shape. */
export const JAW = { open: 0.2, wide: 0.045, round: 0.07, teeth: 0.01 };

const EXPRESSIONS = ["shut", "open", "wide", "round", "teeth", "smile", "brows", "lids"] as const;
const MOVEMENTS = ["turn", "nod", "tilt", "breath"] as const;
type Part = (typeof EXPRESSIONS | typeof MOVEMENTS)[number];
export type Weights = Record<Part, number>;

/** The smile at which the face is as it was photographed. */
const USUAL_SMILE = 0.6;

export function weightsOf({ mouth, smile, brows, gaze, head, breath }: Pose): Weights {
  return { ...mouth, ...head, shut: 1, smile: smile - USUAL_SMILE, brows, lids: gaze.y, breath };
}

/** A point of the photo, with its offsets worked out once. */
export class Vertex {
  private readonly offsets: Record<Part, Point>;

  /** Where the lips touch, a point's position does not tell which lip it is on. */
  constructor(
    face: Features,
    readonly x: number,
    readonly y: number,
    isBelowMouth = false,
  ) {
    this.offsets = {
      ...mouthOffsets(face, x, y, isBelowMouth),
      ...eyeOffsets(face, x, y),
      ...headOffsets(face, x, y),
    };
  }

  /** Where it is with the head held still. */
  onHead(weights: Weights): Point {
    return this.moved([this.x, this.y], EXPRESSIONS, weights);
  }

  onScreen(weights: Weights): Point {
    return this.moved(this.onHead(weights), MOVEMENTS, weights);
  }

  private moved(point: Point, parts: readonly Part[], weights: Weights): Point {
    for (const part of parts) {
      const offset = this.offsets[part];
      point[0] += weights[part] * offset[0];
      point[1] += weights[part] * offset[1];
    }
    return point;
  }
}

function mouthOffsets({ mouth, chin, head }: Features, x: number, y: number, isBelow: boolean) {
  const across = mouth.across(x);
  const [upper, lower] = [mouth.upper(x), mouth.lower(x)];
  const distance = Math.max(0, isBelow ? y - lower : upper - y);

  /** The outline of parted lips. Away from the lips it is softer, so the skin does not crease. */
  const arch = (width: number, power: number) =>
    mix(
      Math.max(0, 1 - (across / width) ** 2) ** power,
      bell(across / (0.85 * width)),
      step(0, 0.22, distance),
    );

  // The jaw carries the lower lip and the chin. The corners and cheeks follow, and the neck gives.
  const following = step(-0.5, 0.65, isBelow ? distance : -distance);
  const reach =
    step(1.25, 0.45, Math.abs(x - head.x) / head.halfWidth) * step(chin + 0.8, chin - 0.3, y);
  const jaw = (shape: number) =>
    reach * (isBelow ? mix(following, 1, shape) : following * (1 - shape));

  const nearLips = bell(distance / (isBelow ? 0.32 : 0.2));
  const part = (shape: number, up: number, down: number) =>
    shape * nearLips * (isBelow ? down : -up);

  const beyondCorner = Math.max(0, Math.abs(across) - 1) * mouth.halfWidth;
  const aroundMouth = bell(distance / (isBelow ? 0.42 : 0.3)) * bell(beyondCorner / 0.36);
  const outwards = Math.max(-1, Math.min(1, across)) * mouth.halfWidth * aroundMouth;
  const corners = Math.min(1, across ** 2) * aroundMouth;

  // Lips that are parted in the photo are brought together, and a broad smile is narrowed.
  const gap = mix(lower - upper, mouth.height * bell(across / 0.8), step(0, 0.25, distance));
  const closing = isBelow
    ? -0.62 * mix(0.5 * reach, 1, nearLips)
    : 0.38 * bell(distance / 0.26) - 0.14 * step(0, 0.07, distance) * nearLips;
  const fullerLips = step(0, 0.1, distance) * bell(across);

  const [oval, broad, small] = [arch(1, 0.7), arch(1, 0.55), arch(0.7, 0.8)];
  return {
    shut: [-0.35 * mouth.height * outwards, gap * closing + 0.2 * mouth.height * corners],
    open: [-0.07 * outwards, JAW.open * jaw(oval) + part(oval, 0.025, 0)],
    wide: [0.1 * outwards, JAW.wide * jaw(broad) + part(broad, 0.03, 0.035) - 0.02 * corners],
    round: [
      (0.12 * mouth.height - 0.3) * outwards,
      JAW.round * jaw(small) +
        part(small, 0.025, 0.01) +
        part(fullerLips, 0.025, 0.015) +
        0.15 * mouth.height * corners,
    ],
    teeth: [
      0.04 * outwards,
      JAW.teeth * jaw(broad) + part(broad, 0.035, 0.06 + 0.1 * mouth.height),
    ],
    smile: [0.08 * outwards, -0.06 * corners],
  } satisfies Partial<Record<Part, Point>>;
}

function eyeOffsets({ eyes }: Features, x: number, y: number) {
  let [brows, lids] = [0, 0];
  for (const eye of eyes) {
    const above = eye.y - y;
    brows += bell((x - eye.x) / 0.48) * step(0, 0.22, above) * step(0.85, 0.25, above);
    lids += bell((x - eye.x) / 0.22) * bell(above / 0.13);
  }
  return { brows: [0, -0.04 * brows], lids: [0, -0.018 * lids] } satisfies Record<string, Point>;
}

function headOffsets({ head, chin, mouth }: Features, x: number, y: number) {
  const across = (x - head.x) / head.halfWidth;
  // The hair moves with the head. The background beside it stretches, and the shoulders stay.
  const inHead =
    step(2.4, 1.15, Math.hypot(across, Math.min(0, y) / 1.5)) *
    step(chin + 0.8, chin - 0.2, y + 0.45 * Math.min(across ** 2, 3));
  // Nearer parts move further, so that a shift looks like a turn.
  const front = Math.max(0, 1 - across ** 2 / 1.2 - ((y - 0.4) / 1.9) ** 2);
  const nose = bell((x - mouth.x) / 0.26) * bell((y - 0.55 * mouth.y) / 0.32);
  const depth = 0.45 * inHead + 0.55 * step(0, 1, front) + 0.14 * nose;
  const body = step(3.4, 1.8, Math.abs(across)) * step(-3.2, -1.5, y);
  return {
    turn: [0.16 * depth, 0],
    nod: [0, -0.12 * depth],
    tilt: [0.055 * (chin - y) * inHead, 0.055 * (x - head.x) * inHead],
    breath: [0, -0.018 * body],
  } satisfies Partial<Record<Part, Point>>;
}

/** Runs smoothly from 0 at `from` to 1 at `to`. */
function step(from: number, to: number, value: number): number {
  const t = Math.min(1, Math.max(0, (value - from) / (to - from)));
  return t * t * (3 - 2 * t);
}

function bell(value: number): number {
  return Math.exp(-value * value);
}

export function mix(from: number, to: number, amount: number): number {
  return from + (to - from) * amount;
}
