/** Leo: swept chestnut hair, a short beard, glasses, and a jumper over an open collar. */

import { blend, fill, line } from "../paint";
import type { Person } from "../person";
import { circle, strands, symmetric, taper } from "../shapes";
import { bothSides } from "../svg";

const HAIR = { deep: "#33211a", base: "#54372a", lit: "#7a5239", shine: "#b58559" };

const HAIRLINE = `M-44 104 C-58 110 -62 122 -64 134 C-70 146 -73 160 -73 186 L-79 184
  C-80 172 -86 166 -87 150 C-94 110 -86 74 -58 62 C-50 40 -16 28 16 30 C34 31 48 30 58 26
  C60 34 59 40 56 45 C64 46 71 45 77 42 C78 52 76 60 73 66 C92 86 91 120 87 150
  C86 166 80 172 79 184 L73 186 C73 160 70 146 65 134 C63 122 60 112 54 104
  C26 118 -14 116 -44 104Z`;

/** Guide curves, between which strands run from the parting. */
const QUIFF = ["M-44 103 C-10 114 44 116 78 84", "M-56 68 C-40 30 20 36 56 32"] as const;
const LEFT = ["M-48 102 C-64 110 -70 134 -76 166", "M-58 68 C-84 78 -90 114 -84 156"] as const;
const RIGHT = ["M56 102 C66 116 72 140 76 168", "M72 72 C88 92 88 120 84 156"] as const;

export const leo: Person = {
  skin: { light: "#fde2c8", base: "#efc09e", shade: "#d69a78", deep: "#a2624a", blush: "#e68f7a" },
  build: { jaw: 67, chin: 32, neck: 38, nose: 15 },
  eyes: {
    iris: "#3f6470", irisLight: "#83aeb0", ink: "#2b1d19", height: 11, slant: 0, lashes: 0,
  },
  brow: {
    shape: "M-20 -23 C-10 -27 4 -30 14 -28 C20 -26 24 -23 26 -19 C19 -22 14 -22.6 9 -22.4 "
      + "C0 -22 -10 -19 -18 -17 C-21 -17 -22 -22 -20 -23Z",
    colour: HAIR.base,
  },
  lips: { upper: "#b97065", lower: "#d18b7b", seam: "#80443d", fullness: 7, halfWidth: 25 },
  hairline: HAIRLINE,

  backHair: () => [
    fill(symmetric("M0 56 C50 56 82 80 83 140 C83 180 70 220 0 230"), HAIR.deep),
  ],

  frontHair: () => [
    blend(HAIRLINE, [-10, 20, 0, 170], HAIR.lit, HAIR.base, HAIR.deep),
    fill(strands(QUIFF, 7, 3.4) + strands(LEFT, 4, 2) + strands(RIGHT, 3, 2), HAIR.deep, 0.55),
    fill(strands(QUIFF, 12, 1.4) + strands(LEFT, 5, 1.2) + strands(RIGHT, 4, 1), HAIR.shine, 0.28),
    fill(strands(QUIFF, 11, 3, 0.15, 0.68), HAIR.shine, 0.42),
    fill(taper("M-58 62 C-56 76 -52 92 -44 106", 3), HAIR.deep, 0.8),
  ],

  beard: () => [
    blend(symmetric(`M0 226 C14 226 28 228 38 234 C56 236 70 212 74 170 C90 170 96 170 96 170
      C96 260 70 320 0 320`), [0, 170, 0, 300], `${HAIR.base}30`, `${HAIR.base}38`,
    `${HAIR.base}70`),
  ],

  glasses: () => [
    bothSides(
      line(`M11 172 C12 161 24 160 37 160 C52 160 63 162 63 173 C63 190 55 200 37 200
        C20 200 11 189 11 172Z M63 170 L72 168`, "#3b2c2a", 2.4),
    ),
    line("M-11 173 C-6 168 6 168 11 173", "#3b2c2a", 2.4),
  ],

  clothes: () => [
    blend(symmetric(`M0 366 C16 356 36 336 44 316 C70 334 118 340 146 354
      C174 368 182 410 186 450 C120 450 60 450 0 450`), [-120, 330, 110, 470],
    "#4a6ca3", "#2b416e"),
    fill(symmetric("M0 360 C16 352 36 334 44 318 C50 322 54 324 58 326 C54 360 26 392 0 406"),
      "#cddbea"),
    line("M-60 329 C-55 362 -28 392 0 407 C28 392 55 362 60 329", "#294070", 7),
    line("M0 362 V402", "#9fb3cb", 1.2),
    fill(circle(4, 382, 2.2), "#fff"),
    bothSides(
      fill("M50 320 L44 380 L2 362Z", "#1d2d50", 0.2),
      blend("M38 304 C46 310 52 318 55 328 C54 346 48 362 41 374 C30 364 16 358 0 362 "
        + "C20 348 38 330 38 304Z", [0, 305, 0, 375], "#dfe9f4", "#fff"),
      fill(taper("M142 386 C135 410 135 436 137 470", 4), "#1d2d50", 0.5),
    ),
  ],
};
