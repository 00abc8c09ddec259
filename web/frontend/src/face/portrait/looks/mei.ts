/** Mei, a museum guide: a side-parted bob, pearls, a teal jacket and a silk scarf. */

import type { Person } from "../person";
import { circle, strands, symmetric, taper } from "../shapes";
import { bothSides, fill, gradient, line, softOval } from "../svg";

const HAIR = { deep: "#1b151c", base: "#30252e", lit: "#4f3d47", shine: "#937782" };

const HAIRLINE = `M24 90 C8 118 -30 130 -58 146 C-71 156 -73 176 -72 196 C-70 236 -66 276 -48 308
  C-88 306 -106 256 -103 180 C-101 90 -66 38 -4 38 C10 38 20 40 28 44
  C72 44 98 92 99 150 C99 176 96 190 92 196 C94 166 82 164 77 188 C74 146 54 118 24 90Z`;
const BOB = `M-1 44 C60 44 96 84 99 160 C102 200 114 240 106 276 C100 306 78 320 50 321
  L-1 322Z`;

/** Guide curves, between which strands run from the parting. */
const FRINGE = ["M24 88 C4 124 -64 126 -78 176", "M26 48 C-40 24 -94 70 -98 160"] as const;
const RIGHT = ["M26 90 C56 116 74 142 80 176", "M29 48 C72 50 96 96 95 166"] as const;
const LEFT = ["M-68 140 C-84 180 -78 256 -52 305", "M-92 110 C-108 190 -104 276 -62 303"] as const;
const NAPE = ["M80 200 C82 240 74 280 52 308", "M96 150 C112 220 112 280 78 308"] as const;
/** A light edge keeps dark hair visible on a dark page. */
const RIM = "M99 165 C104 220 122 290 72 316";

export const mei: Person = {
  skin: { light: "#ffeedd", base: "#f8d5ba", shade: "#e5ac8d", deep: "#b4705a", blush: "#f28f85" },
  build: { jaw: 61, chin: 23, neck: 29, nose: 13 },
  eyes: {
    iris: "#4d2c1e",
    irisLight: "#96613c",
    dark: "#24171a",
    height: 11.5,
    slant: 1.5,
    lashes: 0.8,
  },
  brow: {
    shape:
      "M-18 -25.5 C-10 -29 2 -31 11 -29.5 C17 -28.4 22 -25 25 -21 C20 -23.6 15 -25.4 9 -25.6 " +
      "C0 -26 -9 -24 -16.5 -22 C-19 -21.6 -20 -24.5 -18 -25.5Z",
    colour: "#533c39",
  },
  lips: { upper: "#cc6466", lower: "#e07e7b", seam: "#993f46", fullness: 9, halfWidth: 23.5 },
  hairline: HAIRLINE,

  backHair: () => [
    bothSides(
      gradient(BOB, [60, 0, 100, 0], HAIR.deep, HAIR.base),
      fill(strands(NAPE, 6, 2), HAIR.lit, 0.6),
      fill(taper(RIM, 2.4), HAIR.shine, 0.5),
    ),
  ],

  frontHair: () => [
    gradient(HAIRLINE, [-40, 20, 10, 250], HAIR.lit, HAIR.base, HAIR.base),
    softOval([-42, 84, 42, 32], HAIR.shine, 0.28),
    fill(strands(FRINGE, 8, 2.4) + strands(RIGHT, 4, 2.2) + strands(LEFT, 4, 2.2), HAIR.deep, 0.6),
    fill(strands(FRINGE, 13, 1.2, 0.1, 0.95) + strands(LEFT, 5, 1.4), HAIR.shine, 0.22),
    fill(strands(FRINGE, 17, 2.6, 0.3, 0.66) + strands(RIGHT, 7, 2.2, 0.2, 0.6), HAIR.shine, 0.42),
    fill(
      taper("M10 40 C-64 34 -99 90 -101 190", 2.4) + taper("M32 45 C72 50 96 96 96 156", 2),
      HAIR.shine,
      0.5,
    ),
    fill(taper("M28 44 C25 60 27 76 24 90", 2.4), HAIR.deep),
    fill(taper("M25 86 C14 116 -14 131 -48 142", 2), HAIR.base),
  ],

  earring: () => [gradient(circle(81, 216, 5), [78, 212, 85, 221], "#fff", "#f5ece4", "#c7b4ab")],

  clothes: () => [
    gradient(
      symmetric("M0 372 C22 372 40 356 48 334 C70 340 70 400 60 450 C40 450 20 450 0 450"),
      [0, 340, 0, 440],
      "#fffaf1",
      "#eadfce",
    ),
    bothSides(
      gradient(
        "M42 322 C64 336 108 344 132 356 C158 372 166 410 170 450 H10 C30 410 46 368 42 322Z",
        [40, 330, 130, 460],
        "#2f8f8c",
        "#1a6268",
      ),
      fill("M60 334 L84 376 L72 386 L82 398 L40 450 H14Z", "#0f474e", 0.35),
      gradient(
        "M34 314 L58 329 L79 372 L65 381 L76 393 L32 450 H8 C28 410 44 368 34 314Z",
        [0, 320, 0, 450],
        "#43a8a1",
        "#2a8384",
      ),
      fill(taper("M130 388 C124 410 124 436 126 470", 3.5), "#0f474e", 0.5),
    ),
    ...scarf(),
    fill("M-116 404 h32 q3 0 3 3 v9 q0 3 -3 3 h-32 q-3 0 -3 -3 v-9 q0 -3 3 -3Z", "#ecd08f"),
    line("M-112 409.5 h24 M-112 414 h14", "#96742f", 1.5),
  ],
};

function scarf(): Element[] {
  const [light, base, fold] = ["#f7936f", "#e4624c", "#b43f37"];
  return [
    gradient("M16 340 C4 352 -4 372 2 394 C18 382 26 362 24 342Z", [0, 340, 0, 394], fold, base),
    gradient(
      "M20 338 C38 340 52 356 54 380 C36 374 22 360 17 343Z",
      [20, 340, 54, 380],
      base,
      light,
    ),
    gradient(
      "M-31 311 C-16 326 14 328 31 311 C36 316 38 322 37 327 C20 348 -20 348 -37 327 " +
        "C-38 322 -36 316 -31 311Z",
      [-36, 0, 36, 0],
      light,
      base,
    ),
    fill(
      taper("M-34 320 C-22 334 0 338 18 336", 2.2) + taper("M22 344 C32 350 42 360 47 372", 1.8),
      fold,
      0.55,
    ),
    gradient(circle(20, 338, 7.5), [14, 331, 26, 346], light, base, fold),
  ];
}
