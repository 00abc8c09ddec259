/** Draws the parts that all looks share: face, nose, ears and neck, sized by the person's build. */

import type { Person } from "./person";
import { symmetric, taper } from "./shapes";
import { bothSides, fill, gradient, group, softOval } from "./svg";

/** The chin moves down as the jaw opens, and moves further than the skull as the head turns. */
export function faceOutline({ build: { jaw, chin } }: Person, drop: number, swing: number): string {
  const bottom = 290 + drop;
  const angle = 250 + 0.5 * drop;
  const [right, left] = [jaw + 0.4 * swing, -jaw + 0.4 * swing];
  const lean = 0.45 * (79 - jaw) + 4;
  return `M0 66 C50 66 79 100 79 160 C79 200 ${right + lean} ${angle - 20} ${right} ${angle}
    C${right - lean} ${angle + 20} ${chin + swing} ${bottom} ${swing} ${bottom}
    C${-chin + swing} ${bottom} ${left + lean} ${angle + 20} ${left} ${angle}
    C${left - lean} ${angle - 20} -79 200 -79 160 C-79 100 -50 66 0 66Z`;
}

/** Light and shade on the head as a whole, to be clipped by its outline. */
export function faceShading({ skin }: Person): SVGElement {
  return group(
    gradient(
      "M-84 60H84V310H-84Z",
      [-102, 0, 86, 8],
      skin.shade,
      skin.base,
      skin.base,
      skin.base,
      skin.base,
      skin.shade,
    ),
    bothSides(softOval([74, 246, 30, 50], skin.shade, 0.5)),
    softOval([-12, 135, 52, 34], skin.light, 0.8),
  );
}

export function cheeks({ skin }: Person): SVGElement {
  return group(
    bothSides(softOval([47, 216, 29, 22], skin.blush, 0.36)),
    softOval([-42, 203, 22, 11], skin.light, 0.6),
    softOval([42, 203, 18, 9], skin.light, 0.35),
  );
}

export function nose({ skin, build }: Person): SVGElement {
  const wing = build.nose;
  const underside = symmetric(`M0 221 C5 221 ${wing - 6} 216 ${wing} 216
    C${wing} 221 ${wing - 4} 222 ${wing - 7} 223 C4 225 3 226 0 226`);
  return group(
    softOval([10, 198, 8, 27], skin.shade, 0.7),
    softOval([-11, 192, 6, 20], skin.shade, 0.3),
    softOval([2, 223, wing + 5, 8], skin.shade, 0.8),
    softOval([0, 214, wing, 10], skin.blush, 0.3),
    softOval([-1.5, 196, 5, 24], skin.light, 0.8),
    softOval([-1.5, 212, 6, 4.5], skin.light, 1),
    fill(underside, skin.shade, 0.7),
    bothSides(
      fill(
        taper(`M${wing - 3} 210 C${wing + 2} 214 ${wing + 2} 221 ${wing - 4} 222`, 1.5),
        skin.deep,
        0.5,
      ),
      fill(taper(`M3 223 C6 221 ${wing - 7} 218.5 ${wing - 3} 221`, 2.6), skin.deep, 0.9),
    ),
  );
}

export function ears(person: Person): SVGElement {
  const { skin } = person;
  return bothSides(
    gradient(
      "M70 180 C78 166 92 168 91 185 C90 198 86 203 84 211 C82 219 72 219 68 212Z",
      [74, 0, 96, 0],
      skin.shade,
      skin.base,
    ),
    fill(taper("M78 185 C83 171 92 180 80 204", 2.8), skin.deep, 0.5),
    ...(person.earring?.() ?? []),
  );
}

export function neck({ skin, build }: Person): SVGElement {
  const side = build.neck;
  const shape = symmetric(`M0 230 C10 230 20 230 ${side + 2} 230
    C${side + 1} 260 ${side - 2} 290 ${side} 312 C${side + 3} 330 60 336 76 344
    C70 380 40 410 0 410`);
  const edge = side - 0.5;
  const underChin = `M${-edge} 250 V290 C-16 314 14 326 ${edge} 305 V250Z`;
  return group(
    gradient(shape, [0, 270, 0, 365], skin.shade, skin.base),
    gradient(underChin, [0, 280, 0, 326], `${skin.deep}90`, `${skin.deep}20`),
    bothSides(fill(taper("M8 350 C18 343 32 346 52 341", 2.4), skin.shade, 0.45)),
  );
}
