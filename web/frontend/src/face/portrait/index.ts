/** The illustrated face: stacks a look's layers, and slides them over each other to show depth. */

import { CLOSED, type Drawing, type Mouth, type Pose } from "../pose";
import { cheeks, complexion, ears, faceOutline, neck, nose } from "./anatomy";
import { Eye } from "./eye";
import { Lips } from "./lips";
import { amara } from "./looks/amara";
import { leo } from "./looks/leo";
import { mei } from "./looks/mei";
import { fill, glow, inside, outline } from "./paint";
import type { Person } from "./person";
import { group, placed, shift, svg, update } from "./svg";

export const LOOKS = { mei, leo, amara };
export type Look = keyof typeof LOOKS;

const SHEET = {
  viewBox: "-200 0 400 440",
  preserveAspectRatio: "xMidYMax meet",
  "stroke-linecap": "round",
  "stroke-linejoin": "round",
};

const AT_REST: Pose = {
  mouth: CLOSED, smile: 0.8, blink: 0, breath: 0, brows: 0,
  gaze: { x: 0, y: 0 }, head: { turn: 0, nod: 0, tilt: 0 },
};

/** In sheet units: about a quarter of a pixel at the largest size shown. */
const VISIBLE_TRAVEL = 0.2;

type Posture = Pose["head"] & { breath: number };

export class Portrait implements Drawing {
  readonly element: Element;
  private readonly person: Person;
  private readonly eyes: Eye[];
  private readonly lips: Lips;
  private readonly face = outline();
  private readonly jaw: SVGElement;
  private readonly body: SVGElement;
  /** The head is in two parts, because the body comes between the back hair and the face. */
  private readonly head: [behind: SVGElement, before: SVGElement];
  /** Each layer with how far it slides at a full turn: the nearer, the further. */
  private readonly depths = new Map<SVGElement, number>();
  private posture: Posture = { turn: 0, nod: 0, tilt: 0, breath: 0 };

  constructor(look: Look) {
    const person: Person = (this.person = LOOKS[look]);
    const { skin } = person;
    this.eyes = [new Eye(person, -1), new Eye(person, 1)];
    this.lips = new Lips(person);
    this.jaw = group(glow([-2, 276, 22, 11], skin.light, 0.4), ...(person.beard?.() ?? []));
    this.body = group(neck(person), ...person.clothes());

    const hairShadow = placed("translate(1.5 5)", fill(person.hairline, skin.deep, 0.25));
    this.head = [
      group(this.layer(-3, ...person.backHair())),
      group(
        this.layer(-3, ears(person)),
        inside(this.face,
          complexion(person), this.layer(7, cheeks(person)), this.jaw, this.layer(2.5, hairShadow)),
        this.layer(9, ...this.eyes.map((eye) => eye.element), this.lips.element),
        this.layer(12, nose(person)),
        this.layer(10, ...(person.glasses?.() ?? [])),
        this.layer(2.5, ...person.frontHair()),
      ),
    ];
    this.element = svg("svg", SHEET, this.head[0], this.body, this.head[1]);
    this.stand(AT_REST);
    this.draw(AT_REST);
  }

  draw(pose: Pose): void {
    // Moving the head repaints everything, so it waits until the move would be seen.
    if (travel(this.posture, pose) > VISIBLE_TRAVEL) this.stand(pose);
    this.drawJaw(pose.mouth, this.posture);
    this.lips.draw(pose.mouth, pose.smile);
    for (const eye of this.eyes) eye.draw(pose);
  }

  dispose(): void {
    this.element.remove();
  }

  private stand({ head, breath }: Pose): void {
    const { turn, nod, tilt } = (this.posture = { ...head, breath });
    shift(this.body, 0, -6 - 2 * breath);
    const carriage = `translate(${5 * turn} ${-1.4 * breath - 3 * nod}) rotate(${7 * tilt} 0 275)`;
    for (const part of this.head) update(part, "transform", carriage);
    for (const [layer, depth] of this.depths) shift(layer, depth * turn, -0.7 * depth * nod);
  }

  private drawJaw({ open, round }: Mouth, { turn, nod }: Posture): void {
    const drop = 11 * open + 3 * round - 3 * nod;
    update(this.face, "d", faceOutline(this.person, drop, 6 * turn));
    // The lower face stretches down from the nose, so that a beard stays attached.
    const nostrils = 222 - 7 * nod;
    const stretch = (290 + drop - nostrils) / (290 - 222);
    update(this.jaw, "transform",
      `translate(${7 * turn} ${nostrils}) scale(1 ${stretch}) translate(0 -222)`);
  }

  private layer(depth: number, ...art: Element[]): SVGElement {
    const layer = group(...art);
    if (art.length) this.depths.set(layer, depth);
    return layer;
  }
}

/** Roughly how far the fastest part of the figure has to move to reach a pose. */
function travel(from: Posture, { head, breath }: Pose): number {
  return Math.hypot(
    15 * (head.turn - from.turn), 10 * (head.nod - from.nod),
    25 * (head.tilt - from.tilt), 2 * (breath - from.breath),
  );
}
