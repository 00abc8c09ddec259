/** Draws the mouth. One set of curves, with the origin at its centre, blends all mouth shapes. */

import type { Mouth } from "../pose";
import type { Person } from "./person";
import { lerp, symmetric } from "./shapes";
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

const UPPER_TEETH = symmetric("M0 -12 C9 -12 20 -12 28 -12 C28 -6 26 -1 22 2 C15 5.5 7 6.5 0 6.5");
const LOWER_TEETH = symmetric("M0 -4 C7 -4 14 -5 20 -8 C21 -4 21 2 20 8 C14 8 7 8 0 8");

export class Lips {
  readonly element: SVGElement;
  private readonly opening = outline();
  private readonly lowerShape = outline();
  private readonly upperLip: SVGElement;
  private readonly seam: SVGElement;
  private readonly dimples: SVGElement;
  private readonly gloss: SVGElement;
  private readonly chinShadow: SVGElement;
  private readonly upperTeeth: SVGElement;
  private readonly lowerTeeth: SVGElement;
  private readonly tongue = softOval([0, 0, 22, 12], "#d9686c", 1);

  constructor(private readonly person: Person) {
    const { lips, skin } = person;
    this.upperLip = fill("", lips.upper);
    this.lowerShape.setAttribute("fill", lips.lower);
    this.seam = line("", lips.seam, 1.1);
    this.dimples = line("", skin.deep, 1.3, 0.3);
    this.gloss = softOval([-2, 0, 11, 2.6], "#fff", 0.32);
    this.chinShadow = softOval([0, 0, 19, 6], skin.shade, 0.8);
    this.upperTeeth = teeth(UPPER_TEETH, "#fffdf8");
    this.lowerTeeth = teeth(LOWER_TEETH, "#eee4dc");
    const interior = fill("M-40 -20H40V40H-40Z", "#4a1820");
    this.element = transformed(
      "translate(0 246)",
      this.chinShadow,
      this.dimples,
      this.lowerShape,
      this.upperLip,
      this.gloss,
      clipped(this.opening, interior, this.tongue, this.lowerTeeth, this.upperTeeth),
      this.seam,
    );
  }

  draw(mouth: Mouth, smile: number): void {
    const { width, corner, top, bottom, bulge, lip, grin } = measure(this.person, mouth, smile);
    const shoulder = width * lerp(0.7, 1, bulge);
    // An edge of a lip, from the right corner in to the middle, where it is at height y.
    const inwards = (y: number, slack = 0) =>
      `C${shoulder + slack} ${lerp(corner, y, 0.55 + 0.1 * bulge)} ${width * 0.5} ${y} 0 ${y}`;
    const outwards = (y: number) => `M0 ${y}
      C${width * 0.5} ${y} ${shoulder} ${lerp(corner, y, 0.55 + 0.1 * bulge)} ${width} ${corner}`;
    const rim = 0.6 + 4 * mouth.round;
    const peak = top - 0.74 * lip;
    const slope = lerp(corner + 2 * grin, peak, 0.1 + 0.6 * bulge);

    const opening = symmetric(`${outwards(top)} ${inwards(bottom)}`);
    setAttr(this.opening, "d", opening);
    setAttr(this.seam, "d", opening);
    const edge = `C${width} ${corner} ${width} ${corner} ${width + rim} ${corner}`;
    setAttr(
      this.lowerShape,
      "d",
      symmetric(`${outwards(bottom)} ${edge} ${inwards(bottom + lip, 1.5 * rim)}`),
    );
    setAttr(
      this.upperLip,
      "d",
      symmetric(`${outwards(top)} ${edge}
      C${shoulder + rim} ${slope} ${width * 0.2 + 6} ${peak} 6 ${peak}
      C3.5 ${peak} 2 ${peak + 1.5} 0 ${peak + 1.5}`),
    );
    const dimple = (side: number) => `M${side * (width + rim - 0.5)} ${corner - 2 * grin}
      q${side * 2.4 * grin} ${0.8 * grin} ${side * 3 * grin} ${4 * grin}`;
    setAttr(this.dimples, "d", dimple(1) + dimple(-1));

    translate(this.gloss, 0, bottom + lip * 0.42);
    translate(this.chinShadow, 0, bottom + lip + 2.5);
    translate(this.tongue, 0, bottom + 1);
    // Rounded lips hide the teeth, and the lower row shows only when the lips are drawn back.
    const bared = Math.max(mouth.teeth, 0.6 * mouth.wide) * (1 - mouth.open);
    translate(this.upperTeeth, 0, top - 1 - 4 * mouth.round);
    translate(this.lowerTeeth, 0, bottom + 4.5 - 4 * bared);
  }
}

/** The mouth's half width, the heights of its corners and inner edges, and the lip's thickness. */
function measure({ lips }: Person, { open, wide, round, teeth }: Mouth, smile: number) {
  const grin = smile * (1 - 0.8 * round);
  const rest = 3.6 * grin;
  const top = rest - 3.5 * open - 2.5 * Math.max(wide, teeth) - 3 * round;
  const parted = Math.max(6 * wide, 7.5 * teeth, 8 * round);
  const bottom = rest + lerp(parted, 18, open);
  return {
    width: (lips.halfWidth + 5.5 * grin + 4.5 * wide + 2 * teeth - 3 * open) * (1 - 0.52 * round),
    corner: lerp(0.5 - 7.8 * grin + 5 * open, (top + bottom) / 2, round),
    grin,
    top,
    bottom,
    bulge: Math.min(1, 0.7 * open + round + 0.3 * teeth),
    lip: lips.fullness * (1 - 0.18 * wide - 0.18 * open - 0.12 * teeth),
  };
}

function teeth(row: string, colour: string): SVGElement {
  return group(gradient(row, [-26, 0, 26, 0], "#b39490", colour, colour, colour, "#b39490"));
}
