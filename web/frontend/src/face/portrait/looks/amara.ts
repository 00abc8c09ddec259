/** Amara: a full crown of curls, gold hoops, and a saffron jacket. */

import { blend, fill, glow, line } from "../paint";
import type { Person } from "../person";
import { circle, scatter, symmetric, taper } from "../shapes";
import { bothSides } from "../svg";

const HAIR = { deep: "#1c1315", base: "#322223", lit: "#523833", shine: "#8d6552" };
const GOLD = { light: "#ffe39a", base: "#e2ac45" };

const HAIRLINE = symmetric(`M0 102 C36 102 56 116 65 138 C70 152 74 166 77 182
  C86 166 90 150 88 132 C84 84 48 56 0 56`);
const HEADBAND = symmetric(`M0 86 C44 86 74 110 83 160 C88 154 91 146 91 138
  C84 90 48 66 0 66`);

export const amara: Person = {
  skin: { light: "#bd8560", base: "#98603f", shade: "#734229", deep: "#45231a", blush: "#b5523f" },
  build: { jaw: 61, chin: 23, neck: 30, nose: 16.5 },
  eyes: {
    iris: "#45261a", irisLight: "#8f5a2f", ink: "#190f10", height: 12.5, slant: 2, lashes: 1,
  },
  brow: {
    shape: "M-18 -23 C-10 -28 6 -33 14 -31 C19 -29 23 -25 25 -21 C19 -25 14 -27.4 9 -27 "
      + "C0 -26 -9 -22 -16 -19.5 C-18.5 -19 -19.5 -22 -18 -23Z",
    colour: "#241617",
  },
  lips: { upper: "#7d3438", lower: "#a44c4d", seam: "#481a20", fullness: 11.5, halfWidth: 25 },
  hairline: HAIRLINE,

  backHair: () => [
    blend(cloud(), [-70, 10, 30, 250], HAIR.lit, HAIR.base, HAIR.deep),
    glow([0, 160, 118, 118], HAIR.deep, 0.9),
    fill(curls(150, 1, 2.6), HAIR.deep, 0.55),
    fill(curls(170, 2, 1.7), HAIR.shine, 0.4),
  ],

  frontHair: () => [
    fill(HAIRLINE, HAIR.deep),
    blend(HEADBAND, [-90, 60, 90, 140], "#3aa79c", "#23827f", "#175c62"),
    bothSides(fill(taper("M-10 77 C40 72 76 100 87 148", 1.8), "#0f474e", 0.5)),
  ],

  earring: () => [
    line(circle(81, 230, 15), GOLD.base, 3),
    fill(taper("M86 216 C98 220 100 238 86 244", 1.6), GOLD.light),
  ],

  clothes: () => [
    blend(symmetric("M0 392 C22 392 42 366 48 334 C70 340 70 400 60 450 C40 450 20 450 0 450"),
      [0, 340, 0, 440], "#fffaf1", "#eadfce"),
    line("M-34 322 C-30 346 -14 362 0 368 C14 362 30 346 34 322", GOLD.base, 1.2),
    blend(circle(0, 372, 4.5), [-4, 368, 4, 377], GOLD.light, GOLD.base),
    bothSides(
      blend("M42 322 C64 338 108 346 134 358 C160 372 168 410 172 450 H20 C38 410 48 368 42 322Z",
        [40, 330, 130, 460], "#eba93c", "#c97c22"),
      fill("M60 333 C82 370 84 404 54 450 H22Z", "#96530f", 0.35),
      blend("M41 319 L58 329 C78 366 76 402 46 450 H18 C36 410 46 368 41 319Z",
        [0, 320, 0, 450], "#f8c55e", "#e6a135"),
      fill(taper("M132 388 C126 410 126 436 128 470", 3.5), "#96530f", 0.5),
    ),
  ],
};

/** A point in the hair, by its angle and its share of the distance out to the edge. */
function inHair(angle: number, reach: number): [x: number, y: number] {
  return [122 * reach * Math.sin(angle), 132 - 112 * reach * Math.cos(angle)];
}

/** The silhouette: a ring of uneven puffs around a solid centre. */
function cloud(): string {
  const puffs = Array.from({ length: 46 }, (_, i) =>
    circle(...inHair((i / 46) * 2 * Math.PI, 0.9 + 0.04 * scatter(i)), 12 + 5 * scatter(i + 50)));
  return circle(0, 132, 106) + puffs.join("");
}

/** Small crescents, spread evenly by the golden angle over the hair that the face leaves bare. */
function curls(count: number, seed: number, width: number): string {
  return Array.from({ length: count }, (_, i) => {
    const [x, y] = inHair(i * 2.39996 + seed, Math.sqrt(0.36 + (0.6 * i) / count));
    const start = 2 * Math.PI * scatter(i + seed * count);
    const size = 3.5 + 3 * scatter(i * seed);
    const around = (turn: number, reach: number) =>
      `${x + size * reach * Math.cos(start + turn)} ${y + size * reach * Math.sin(start + turn)}`;
    return taper(`M${around(0, 1)} C${around(1, 1.8)} ${around(2.4, 1.8)} ${around(3.4, 1)}`, width);
  }).join("");
}
