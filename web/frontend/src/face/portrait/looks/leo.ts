/** Leo: swept chestnut hair, a short beard, glasses, and a jumper over an open collar. */

import type { Person } from "../person";
import { circle, strands, symmetric, taper } from "../shapes";
import { bothSides, fill, gradient, line, softOval } from "../svg";

const SKIN = {
  light: "#fde2c8",
  base: "#efc09e",
  shade: "#d69a78",
  deep: "#a2624a",
  blush: "#e68f7a",
};
const HAIR = { deep: "#33211a", base: "#54372a", lit: "#7a5239", shine: "#b58559" };

const HAIRLINE = `M-44 104 C-60 110 -63 124 -67 138 C-71 148 -73 160 -73 186 L-79 184
  C-80 172 -86 166 -87 150 C-94 110 -86 76 -60 64 C-54 42 -26 29 4 30 C24 30 38 36 52 35
  C51 38 49 40 46 41 C58 43 66 50 75 52 C75 57 73 61 70 63 C92 78 92 118 87 150
  C86 166 80 172 79 184 L73 186 C73 160 71 148 67 138 C64 124 62 114 56 104
  C44 112 28 116 12 115 C16 113 19 111 21 109 C0 116 -26 114 -44 104Z`;

const BEARD = symmetric(`M0 230 C8 227 22 228 32 234 C38 238 44 238 50 234
  C64 224 72 200 74 160 C80 160 90 160 96 160 C96 260 70 320 0 320`);

/** Guide curves, between which strands run from the parting. */
const TOP = ["M-44 103 C-10 112 44 114 78 82", "M-57 68 C-40 30 10 32 52 38"] as const;
const LEFT = ["M-48 102 C-64 110 -70 134 -76 166", "M-58 68 C-84 78 -90 114 -84 156"] as const;
const RIGHT = ["M56 102 C66 116 72 140 76 168", "M72 72 C88 92 88 120 84 156"] as const;
const CHIN = ["M1 270 C1 278 1 284 1 292", "M52 244 C52 254 50 262 45 272"] as const;
const CHEEK = ["M54 236 C55 246 54 254 50 264", "M76 196 C76 210 75 222 71 236"] as const;
const MOUSTACHE = ["M1 230 C1 233 2 236 2 240", "M30 233 C34 237 37 242 38 248"] as const;

export const leo: Person = {
  skin: SKIN,
  build: { jaw: 67, chin: 32, neck: 38, nose: 15 },
  eyes: {
    iris: "#3f6470",
    irisLight: "#83aeb0",
    dark: "#2b1d19",
    height: 11.5,
    slant: 0,
    lashes: 0,
  },
  brow: {
    shape:
      "M-19 -28 C-10 -31 3 -32.5 12 -31 C19 -29.6 24 -26 26 -22 C20 -24.6 14 -25.8 8 -25.8 " +
      "C0 -25.8 -10 -24 -18 -22.4 C-21 -22.4 -21.5 -27 -19 -28Z",
    colour: HAIR.base,
  },
  lips: { upper: "#b56a60", lower: "#d48a7c", seam: "#66302c", fullness: 7.5, halfWidth: 25 },
  hairline: HAIRLINE,

  backHair: () => [fill(symmetric("M0 56 C50 56 82 80 83 140 C83 180 70 220 0 230"), HAIR.deep)],

  frontHair: () => [
    gradient(HAIRLINE, [-10, 20, 0, 170], HAIR.lit, HAIR.base, HAIR.deep),
    fill(strands(TOP, 7, 3.4) + strands(LEFT, 4, 2) + strands(RIGHT, 3, 2), HAIR.deep, 0.55),
    fill(strands(TOP, 12, 1.4) + strands(LEFT, 5, 1.2) + strands(RIGHT, 4, 1), HAIR.shine, 0.28),
    fill(strands(TOP, 11, 3, 0.15, 0.68), HAIR.shine, 0.42),
    fill(taper("M-60 64 C-57 76 -52 92 -44 104", 3), HAIR.deep, 0.8),
  ],

  beard: () => [
    gradient(BEARD, [0, 170, 0, 295], `${HAIR.base}b0`, `${HAIR.lit}78`, `${HAIR.lit}d0`),
    softOval([0, 252, 46, 18], SKIN.base, 0.9),
    bothSides(
      fill(strands(CHIN, 9, 1), HAIR.shine, 0.3),
      fill(strands(CHIN, 16, 0.9) + strands(CHEEK, 7, 0.9), HAIR.deep, 0.18),
      fill(strands(MOUSTACHE, 12, 1), HAIR.deep, 0.22),
    ),
  ],

  glasses: () => [
    bothSides(
      line(
        `M11 173 C12 162 24 161 37 161 C52 161 63 163 63 174 C63 190 55 200 37 200
        C20 200 11 189 11 173Z M63 170 L72 168.5`,
        "#3b2c2a",
        2,
      ),
    ),
    line("M-11 173 C-6 168 6 168 11 173", "#3b2c2a", 2),
  ],

  clothes: () => [
    gradient(
      symmetric(`M0 366 C16 356 36 336 44 319 C70 334 118 340 146 354
      C174 368 182 410 186 450 C120 450 60 450 0 450`),
      [-120, 330, 110, 470],
      "#4a6ca3",
      "#2b416e",
    ),
    fill(
      symmetric("M0 354 C16 348 36 334 44 320 C48 323 52 326 56 329 C50 360 26 384 0 398"),
      "#cddbea",
    ),
    line("M-57 331 C-51 362 -28 385 0 399 C28 385 51 362 57 331", "#294070", 7),
    line("M0 357 V395", "#9fb3cb", 1.2),
    fill(circle(4, 376, 2.2), "#fff"),
    bothSides(
      fill("M54 328 L35 377 L0 357Z", "#1d2d50", 0.18),
      gradient(
        "M37 305 C46 310 52 318 55 328 C52 344 44 360 35 371 C26 363 14 358 0 355 " +
          "C20 344 38 328 37 305Z",
        [0, 305, 0, 375],
        "#cfdcec",
        "#fff",
      ),
      fill(taper("M142 386 C135 410 135 436 137 470", 4), "#1d2d50", 0.5),
    ),
  ],
};
