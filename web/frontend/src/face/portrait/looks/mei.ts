/** Mei, a museum guide: a side-parted bob, pearls, a teal jacket and a silk scarf. */

import { blend, fill, glow, line } from "../paint";
import type { Person } from "../person";
import { circle, strands, symmetric, taper } from "../shapes";
import { bothSides } from "../svg";

const HAIR = { deep: "#1b151c", base: "#30252e", lit: "#4f3d47", shine: "#937782" };

const HAIRLINE = `M24 92 C10 128 -30 150 -68 160 C-76 190 -76 240 -56 296
  C-84 290 -106 250 -103 180 C-101 90 -66 38 -4 38 C10 38 20 40 28 44
  C72 44 98 92 98 150 C98 166 94 172 88 172 C82 172 79 178 77 188 C74 146 54 120 24 92Z`;

/** Guide curves, between which strands run from the parting. */
const SWEEP = ["M24 90 C10 126 -36 150 -76 160", "M26 48 C-40 24 -94 70 -98 160"] as const;
const TUCK = ["M26 90 C56 116 74 142 80 176", "M29 48 C72 50 96 96 95 166"] as const;
const FALL = ["M-70 140 C-82 190 -78 244 -58 294", "M-92 110 C-108 190 -104 262 -64 292"] as const;
const NAPE = ["M80 200 C82 240 74 280 52 308", "M96 150 C112 220 112 280 78 308"] as const;

export const mei: Person = {
  skin: { light: "#ffeedd", base: "#f8d5ba", shade: "#e5ac8d", deep: "#b4705a", blush: "#f28f85" },
  build: { jaw: 60, chin: 21, neck: 29, nose: 13 },
  eyes: {
    iris: "#4d2c1e", irisLight: "#96613c", ink: "#24171a", height: 11.5, slant: 2.5, lashes: 0.8,
  },
  brow: {
    shape: "M-18 -22 C-10 -27 6 -31 14 -28.5 C19 -27 23 -24 25 -21 C19 -24 14 -25.4 9 -25 "
      + "C0 -24.4 -9 -21 -16 -19 C-18.5 -18.5 -19.5 -21 -18 -22Z",
    colour: "#4a3534",
  },
  lips: { upper: "#cc6466", lower: "#e07e7b", seam: "#993f46", fullness: 9, halfWidth: 23 },
  hairline: HAIRLINE,

  backHair: () => [
    blend(symmetric(`M0 44 C60 44 96 84 100 160 C103 200 114 240 106 276
      C100 306 76 318 48 316 C30 314 10 312 0 312`), [-108, 0, 108, 0],
    HAIR.base, HAIR.deep, HAIR.deep, HAIR.deep, HAIR.deep, HAIR.base),
    bothSides(fill(strands(NAPE, 6, 2), HAIR.lit, 0.6)),
  ],

  frontHair: () => [
    blend(HAIRLINE, [-40, 20, 10, 250], HAIR.lit, HAIR.base, HAIR.base),
    glow([-42, 84, 42, 32], HAIR.shine, 0.28),
    fill(strands(SWEEP, 8, 2.4) + strands(TUCK, 4, 2.2) + strands(FALL, 4, 2.2), HAIR.deep, 0.6),
    fill(strands(SWEEP, 13, 1.2, 0.1, 0.95) + strands(FALL, 5, 1.4), HAIR.shine, 0.22),
    fill(strands(SWEEP, 17, 2.6, 0.3, 0.66) + strands(TUCK, 7, 2.2, 0.2, 0.6), HAIR.shine, 0.42),
    fill(taper("M28 44 C25 60 27 76 24 94", 2.4), HAIR.deep),
    fill(taper("M24 92 C10 132 -20 150 -52 160", 1.6), HAIR.base),
    fill(taper("M68 140 C80 170 80 204 72 232", 2.2), HAIR.base),
  ],

  earring: () => [
    blend(circle(81, 216, 5), [78, 212, 85, 221], "#fff", "#f5ece4", "#c7b4ab"),
  ],

  clothes: () => [
    blend(symmetric("M0 372 C22 372 40 356 48 334 C70 340 70 400 60 450 C40 450 20 450 0 450"),
      [0, 340, 0, 440], "#fffaf1", "#eadfce"),
    bothSides(
      blend(`M42 322 C64 338 108 346 132 358 C158 372 166 410 170 450 H10 C30 410 46 368 42 322Z`,
        [40, 330, 130, 460], "#2f8f8c", "#1a6268"),
      fill("M60 334 L84 376 L72 386 L82 398 L40 450 H14Z", "#0f474e", 0.35),
      blend("M41 319 L58 329 L79 372 L65 381 L76 393 L32 450 H8 C28 410 44 368 41 319Z",
        [0, 320, 0, 450], "#43a8a1", "#2a8384"),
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
    blend("M16 340 C4 352 -4 372 2 394 C18 382 26 362 24 342Z", [0, 340, 0, 394], fold, base),
    blend("M20 338 C38 340 52 356 54 380 C36 374 22 360 17 343Z", [20, 340, 54, 380], base, light),
    blend("M-31 311 C-16 326 14 328 31 311 C36 316 38 322 37 327 C20 348 -20 348 -37 327 "
      + "C-38 322 -36 316 -31 311Z", [-36, 0, 36, 0], light, base),
    fill(taper("M-34 320 C-22 334 0 338 18 336", 2.2) + taper("M22 344 C32 350 42 360 47 372", 1.8),
      fold, 0.55),
    blend(circle(20, 338, 7.5), [14, 331, 26, 346], light, base, fold),
  ];
}
