/** The illustrated face. It stacks a look's layers, and moves them separately to suggest depth. */

import { CLOSED, type FaceRenderer, type Mouth, type Pose } from "../pose";
import { cheeks, ears, faceOutline, faceShading, neck, nose } from "./anatomy";
import { Eye } from "./eye";
import { Lips } from "./lips";
import { amara } from "./looks/amara";
import { leo } from "./looks/leo";
import { mei } from "./looks/mei";
import type { Person } from "./person";
import {
  clipped,
  fill,
  group,
  outline,
  setAttr,
  softOval,
  svg,
  transformed,
  translate,
} from "./svg";

export const LOOKS = { mei, leo, amara };
export type Look = keyof typeof LOOKS;

const SVG_ATTRIBUTES = {
  viewBox: "-200 0 400 440",
  preserveAspectRatio: "xMidYMax meet",
  "stroke-linecap": "round",
  "stroke-linejoin": "round",
};

const REST_POSE: Pose = {
  mouth: CLOSED,
  smile: 0.8,
  blink: 0,
  breath: 0,
  brows: 0,
  gaze: { x: 0, y: 0 },
  head: { turn: 0, nod: 0, tilt: 0 },
};

/** In SVG units: about a quarter of a pixel at the largest size shown. */
const MIN_VISIBLE_DISTANCE = 0.2;

type Placement = Pose["head"] & { breath: number };

export class Portrait implements FaceRenderer {
  readonly element: Element;
  private readonly person: Person;
  private readonly eyes: Eye[];
  private readonly lips: Lips;
  private readonly face = outline();
  private readonly jaw: SVGElement;
  private readonly body: SVGElement;
  /** The head is in two parts, because the body comes between the back hair and the face. */
  private readonly head: [back: SVGElement, front: SVGElement];
  /** How far each layer moves at a full head turn. Nearer layers move further. */
  private readonly depths = new Map<SVGElement, number>();
  private placement: Placement = { turn: 0, nod: 0, tilt: 0, breath: 0 };

  constructor(look: Look) {
    const person: Person = (this.person = LOOKS[look]);
    const { skin } = person;
    this.eyes = [new Eye(person, -1), new Eye(person, 1)];
    this.lips = new Lips(person);
    this.jaw = group(softOval([-2, 276, 22, 11], skin.light, 0.4), ...(person.beard?.() ?? []));
    this.body = group(neck(person), ...person.clothes());

    const hairShadow = transformed("translate(1.5 5)", fill(person.hairline, skin.deep, 0.25));
    this.head = [
      group(this.layer(-3, ...person.backHair())),
      group(
        this.layer(-3, ears(person)),
        clipped(
          this.face,
          faceShading(person),
          this.layer(7, cheeks(person)),
          this.jaw,
          this.layer(2.5, hairShadow),
        ),
        this.layer(9, ...this.eyes.map((eye) => eye.element), this.lips.element),
        this.layer(12, nose(person)),
        this.layer(10, ...(person.glasses?.() ?? [])),
        this.layer(2.5, ...person.frontHair()),
      ),
    ];
    this.element = svg("svg", SVG_ATTRIBUTES, this.head[0], this.body, this.head[1]);
    this.setPlacement(REST_POSE);
    this.draw(REST_POSE);
  }

  draw(pose: Pose): void {
    // Moving the head repaints everything, so skip a move that is too small to see.
    if (distance(this.placement, pose) > MIN_VISIBLE_DISTANCE) this.setPlacement(pose);
    this.drawJaw(pose.mouth, this.placement);
    this.lips.draw(pose.mouth, pose.smile);
    for (const eye of this.eyes) eye.draw(pose);
  }

  dispose(): void {
    this.element.remove();
  }

  private setPlacement({ head, breath }: Pose): void {
    const { turn, nod, tilt } = (this.placement = { ...head, breath });
    translate(this.body, 0, -6 - 2 * breath);
    const transform = `translate(${5 * turn} ${-1.4 * breath - 3 * nod}) rotate(${7 * tilt} 0 275)`;
    for (const part of this.head) setAttr(part, "transform", transform);
    for (const [layer, depth] of this.depths) translate(layer, depth * turn, -0.7 * depth * nod);
  }

  private drawJaw({ open, round }: Mouth, { turn, nod }: Placement): void {
    const drop = 11 * open + 3 * round - 3 * nod;
    setAttr(this.face, "d", faceOutline(this.person, drop, 6 * turn));
    // The lower face stretches down from the nose, so that a beard stays attached.
    const nostrils = 222 - 7 * nod;
    const stretch = (290 + drop - nostrils) / (290 - 222);
    setAttr(
      this.jaw,
      "transform",
      `translate(${7 * turn} ${nostrils}) scale(1 ${stretch}) translate(0 -222)`,
    );
  }

  private layer(depth: number, ...children: Element[]): SVGElement {
    const layer = group(...children);
    if (children.length) this.depths.set(layer, depth);
    return layer;
  }
}

/** Roughly how far the fastest part of the figure has to move to reach a pose. */
function distance(from: Placement, { head, breath }: Pose): number {
  return Math.hypot(
    15 * (head.turn - from.turn),
    10 * (head.nod - from.nod),
    25 * (head.tilt - from.tilt),
    2 * (breath - from.breath),
  );
}
