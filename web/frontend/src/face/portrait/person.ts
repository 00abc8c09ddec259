/**
 * The data of one look. All looks share one coordinate system, with x = 0 in the middle:
 * the top of the head is at y = 55, eyes 178, nose 220, mouth 247, chin 290, bottom edge 440.
 * Light comes from the upper left.
 */
export interface Person {
  /** Colours here are #rrggbb, so that an alpha can be appended. */
  skin: { light: string; base: string; shade: string; deep: string; blush: string };
  /** Half widths. */
  build: { jaw: number; chin: number; neck: number; nose: number };
  eyes: {
    iris: string;
    irisLight: string;
    dark: string;
    /** How high the upper lid arches, and how far the outer corner lifts. */
    height: number;
    slant: number;
    /** From 0, a plain lid, to 1, long lashes. */
    lashes: number;
  };
  /** The right brow, around the centre of its eye. */
  brow: { shape: string; colour: string };
  lips: { upper: string; lower: string; seam: string; fullness: number; halfWidth: number };
  /** The outline of the hair over the forehead, which also casts its shadow. */
  hairline: string;
  backHair(): Element[];
  frontHair(): Element[];
  clothes(): Element[];
  /** For the right ear. */
  earring?(): Element[];
  /** Painted on the skin, under the lips, and stretched by the jaw. */
  beard?(): Element[];
  glasses?(): Element[];
}
