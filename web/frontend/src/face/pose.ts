/** The pose that the portrait or the avatar draws in each frame. */

export type Mood = "idle" | "listening" | "thinking" | "speaking";

/** Weights from 0 to 1, which blend. All zero is a closed mouth at rest. */
export interface Mouth {
  /** The jaw, as in "ah". */
  open: number;
  /** Spread lips, as in "ee". */
  wide: number;
  /** Rounded lips, as in "oo". */
  round: number;
  /** Teeth together and showing, as in "s". */
  teeth: number;
}

export const CLOSED: Readonly<Mouth> = { open: 0, wide: 0, round: 0, teeth: 0 };

/** Amounts run from 0 to 1. Directions run from -1 to 1, towards the viewer's right and upwards. */
export interface Pose {
  mouth: Mouth;
  smile: number;
  blink: number;
  breath: number;
  /** A direction: lowered or raised. */
  brows: number;
  gaze: { x: number; y: number };
  head: { turn: number; nod: number; tilt: number };
}

export interface FaceRenderer {
  readonly element: Element;
  draw(pose: Pose): void;
  dispose(): void;
}
