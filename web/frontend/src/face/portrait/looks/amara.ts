/** Amara: thick curly hair, gold hoop earrings, and a yellow jacket. */

import type { Person } from "../person";
import { circle, seededRandom, strands, symmetric, taper } from "../shapes";
import { bothSides, fill, gradient, line, transformed } from "../svg";

const HAIR = { deep: "#1c1315", base: "#322223", lit: "#523833", shine: "#8d6552" };
const GOLD = { light: "#ffe39a", base: "#e2ac45" };

const HAIRLINE = symmetric(`M0 103 C34 103 54 114 64 136 C70 150 74 166 77 182
  C84 170 88 152 87 138 C80 92 46 72 0 72`);
const HEADBAND = symmetric(`M0 90 C44 90 74 114 82 164 C88 158 91 148 91 138
  C84 88 48 65 0 65`);
/** Guide curves for the hair that is smoothed back under the band. */
const EDGES = ["M0 101 C40 100 66 116 77 176", "M0 92 C44 92 72 114 81 168"] as const;

export const amara: Person = {
  skin: { light: "#bd8560", base: "#9a6241", shade: "#77452b", deep: "#45231a", blush: "#b5523f" },
  build: { jaw: 62, chin: 25, neck: 31, nose: 16.5 },
  eyes: {
    iris: "#45261a",
    irisLight: "#8f5a2f",
    dark: "#190f10",
    height: 12,
    slant: 1,
    lashes: 1,
  },
  brow: {
    shape:
      "M-18 -27 C-10 -30.5 2 -33 11 -31.5 C17 -30.4 22 -26 25 -21.5 C20 -25 15 -27.2 9 -27.4 " +
      "C0 -27.8 -9 -25.5 -16.5 -23.4 C-19 -23 -20 -26 -18 -27Z",
    colour: "#241617",
  },
  lips: { upper: "#843a3a", lower: "#ad5450", seam: "#481a20", fullness: 11, halfWidth: 25 },
  hairline: HAIRLINE,

  backHair: () => [
    // A light edge keeps dark hair visible on a dark page.
    transformed("translate(0 -1.2)", fill(hairOutline(), HAIR.shine, 0.7)),
    gradient(hairOutline(), [-70, 10, 30, 250], HAIR.lit, HAIR.base, HAIR.deep),
    fill(curls(70, 1, 3.2), HAIR.deep, 0.5),
    fill(curls(130, 2, 2), HAIR.shine, 0.38),
  ],

  frontHair: () => [
    fill(HAIRLINE, HAIR.base),
    bothSides(fill(strands(EDGES, 4, 1.2), HAIR.shine, 0.35)),
    gradient(HEADBAND, [-90, 60, 90, 140], "#3aa79c", "#23827f", "#175c62"),
    bothSides(fill(taper("M-10 77 C40 72 76 100 87 148", 1.8), "#0f474e", 0.5)),
  ],

  earring: () => [
    line(circle(81, 230, 15), GOLD.base, 3),
    fill(taper("M86 216 C98 220 100 238 86 244", 1.6), GOLD.light),
  ],

  clothes: () => [
    gradient(
      symmetric("M0 392 C22 392 42 366 48 334 C70 340 70 400 60 450 C40 450 20 450 0 450"),
      [0, 340, 0, 440],
      "#fffaf1",
      "#eadfce",
    ),
    line("M-33 319 C-30 346 -14 362 0 368 C14 362 30 346 33 319", GOLD.base, 1.2),
    gradient(circle(0, 372, 4.5), [-4, 368, 4, 377], GOLD.light, GOLD.base),
    bothSides(
      gradient(
        "M42 322 C64 338 108 346 134 358 C160 372 168 410 172 450 H20 C38 410 48 368 42 322Z",
        [40, 330, 130, 460],
        "#eba93c",
        "#c97c22",
      ),
      fill("M60 333 C82 370 84 404 54 450 H22Z", "#96530f", 0.35),
      gradient(
        "M31 312 C42 316 52 322 58 329 C78 366 76 402 46 450 H18 C38 404 52 350 31 312Z",
        [0, 320, 0, 450],
        "#f8c55e",
        "#e6a135",
      ),
      fill(taper("M132 388 C126 410 126 436 128 470", 3.5), "#96530f", 0.5),
    ),
  ],
};

/** A point in the hair, by its angle and its share of the distance out to the edge. */
function hairPoint(angle: number, radius: number): [x: number, y: number] {
  return [130 * radius * Math.sin(angle), 150 - 128 * radius * Math.cos(angle)];
}

/** A ring of uneven circles around a solid centre. */
function hairOutline(): string {
  const count = 46;
  const circles = Array.from({ length: count }, (_, i) => {
    const [x, y] = hairPoint((2 * Math.PI * i) / count, 0.89 + 0.025 * seededRandom(i));
    return circle(x, y, 13 + 4 * seededRandom(i + count));
  });
  return circle(0, 150, 114) + circles.join("");
}

/** Small arcs, spread evenly by the golden angle over the hair that the face does not cover. */
function curls(count: number, seed: number, width: number): string {
  return Array.from({ length: count }, (_, i) => {
    const [x, y] = hairPoint(i * 2.39996 + seed, Math.sqrt(0.38 + (0.52 * i) / count));
    const start = 2 * Math.PI * seededRandom(i + seed * count);
    const size = 3.5 + 3 * seededRandom(i * seed);
    const around = (turn: number, radius: number) =>
      `${x + size * radius * Math.cos(start + turn)} ${y + size * radius * Math.sin(start + turn)}`;
    const curl = `M${around(0, 1)} C${around(1, 1.8)} ${around(2.4, 1.8)} ${around(3.4, 1)}`;
    return taper(curl, width);
  }).join("");
}
