/** One eye with its brow. The origin is the eye's centre, and x increases away from the nose. */

import type { Pose } from "../pose";
import type { Person } from "./person";
import { circle, lerp, taper } from "./shapes";
import {
  clipped,
  fill,
  gradient,
  group,
  line,
  outline,
  setAttr,
  softOval,
  transformed,
  translate,
} from "./svg";

const IRIS_RADIUS = 10;

export class Eye {
  readonly element: SVGElement;
  private readonly opening = outline();
  private readonly iris: SVGElement;
  private readonly lidShadow: SVGElement;
  private readonly lashes: SVGElement;
  private readonly lowerLid: SVGElement;
  private readonly brow: SVGElement;

  constructor(
    private readonly person: Person,
    private readonly side: -1 | 1,
  ) {
    const { skin, eyes, brow } = person;
    // Flipped back, so that both eyes have their highlight on the same side.
    this.iris = group(transformed(`scale(${side} 1)`, ...iris(eyes)));
    this.lidShadow = line("", eyes.dark, 5, 0.18);
    this.lashes = fill("", eyes.dark);
    this.lowerLid = line("", skin.deep, 1.4, 0.55);
    this.brow = fill(brow.shape, brow.colour);
    const crease = `M-17 -1 C-11 ${-eyes.height - 5} 11 ${-eyes.height - 7} 21 ${-eyes.slant - 4}`;
    const white = gradient(
      "M-20 -16H20V12H-20Z",
      [-18, 0, 19, 0],
      "#e3c3bb",
      "#fbf6f1",
      "#fffdfa",
      "#fbf6f1",
      "#d9c8c4",
    );
    this.element = transformed(
      `scale(${side} 1) translate(36 178)`,
      softOval([1, -6, 28, 18], skin.shade, 0.6),
      fill(taper(crease, 1.4), skin.deep, 0.55),
      fill(taper("M-11 10 C-3 13 9 12.5 17 6", 2.4), skin.shade, 0.35),
      this.lowerLid,
      clipped(this.opening, white, this.iris, this.lidShadow),
      this.lashes,
      this.brow,
    );
  }

  draw({ blink, gaze, smile, brows }: Pose): void {
    this.drawLids(blink, this.person.eyes.height + 1.6 * gaze.y + 0.8 * brows, 10.4 - 3.8 * smile);
    translate(this.iris, this.side * gaze.x * 6.5 - 0.3, -1.6 - gaze.y * 3.4);
    // When the brows lower, one is raised instead: this looks thoughtful, and two would look angry.
    const lift = brows < 0 && this.side < 0 ? -0.9 * brows : brows;
    setAttr(this.brow, "transform", `translate(0 ${-4.5 * lift}) rotate(${2 * Math.abs(brows)})`);
  }

  private drawLids(blink: number, arch: number, sag: number): void {
    const { slant, lashes } = this.person.eyes;
    const top = lerp(-arch, 7.5, blink);
    const bottom = lerp(sag, 7.5, blink);
    const corner = -slant * (1 - 0.7 * blink);
    const upper = `M-16.5 3 C-12 ${top} 9 ${top - 1.5 * (1 - blink)} 17.5 ${corner}`;
    const lower = `C12 ${bottom} -5 ${bottom} -16.5 3`;
    const weight = (3 + 2 * lashes) * (1 - 0.15 * blink);
    setAttr(this.opening, "d", `${upper} ${lower}Z`);
    setAttr(this.lidShadow, "d", upper);
    setAttr(this.lowerLid, "d", `M17.5 ${corner} ${lower}`);
    // The lash line is thicker at its outer tip, which moves down as the lid closes.
    const tip = `${19.5 + 5 * lashes} ${corner + 1 - lerp(5.5, 1, blink) * lashes}`;
    setAttr(
      this.lashes,
      "d",
      `${upper} l-1 1.6 Q${19 + 2.5 * lashes} ${corner + 0.5} ${tip}
      Q19 ${corner - 1 - lashes} 16 ${corner - lerp(1 + weight / 2, 1, blink)}
      C7 ${top - weight - 1} -12.5 ${top - weight + 1} -17.2 3Z`,
    );
  }
}

function iris({ iris, irisLight, dark }: Person["eyes"]): Element[] {
  return [
    fill(circle(0, 0, IRIS_RADIUS), dark),
    gradient(circle(0, 0, IRIS_RADIUS - 1), [0, -7, 0, 9], dark, iris, irisLight),
    fill(circle(0, 0, 4.2), "#140d0e"),
    fill(circle(-3.2, -2.6, 2.1), "#fff", 0.95),
    fill(circle(3.8, 3.4, 1), "#fff", 0.55),
  ];
}
