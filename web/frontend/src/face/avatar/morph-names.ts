/** The morph names that each family of avatars uses for each shape of the face. */

export type Shape =
  | "open"
  | "wide"
  | "round"
  | "teeth"
  | "smile"
  | "blink"
  | "browsUp"
  | "browsDown"
  | "lookLeft"
  | "lookRight"
  | "lookUp"
  | "lookDown";

/** Morph names, each with its weight when the shape is at its maximum. */
export type MorphWeights = Record<string, number>;

const bothSides = (name: string, weight: number): MorphWeights => ({
  [`${name}Left`]: weight,
  [`${name}Right`]: weight,
});

/** The Oculus visemes, and the few combined morphs that Ready Player Me adds. */
const OCULUS = {
  open: { viseme_aa: 0.9 },
  wide: { viseme_I: 0.7, viseme_ih: 0.7 },
  round: { viseme_U: 0.8, viseme_ou: 0.8 },
  teeth: { viseme_SS: 0.8 },
  smile: { mouthSmile: 0.35 },
  blink: { eyesClosed: 1 },
};

/** Left and right are the avatar's in a morph's name, and the viewer's in a shape's name. */
const ARKIT = {
  open: { jawOpen: 0.5, ...bothSides("mouthLowerDown", 0.2) },
  wide: { ...bothSides("mouthStretch", 0.35), ...bothSides("mouthDimple", 0.3) },
  round: { mouthPucker: 0.6, mouthFunnel: 0.4 },
  teeth: { ...bothSides("mouthUpperUp", 0.3), ...bothSides("mouthLowerDown", 0.35) },
  smile: { ...bothSides("mouthSmile", 0.4), ...bothSides("cheekSquint", 0.2) },
  blink: bothSides("eyeBlink", 1),
  browsUp: { browInnerUp: 0.5, ...bothSides("browOuterUp", 0.5) },
  browsDown: bothSides("browDown", 0.5),
  lookLeft: { eyeLookInLeft: 0.6, eyeLookOutRight: 0.6 },
  lookRight: { eyeLookOutLeft: 0.6, eyeLookInRight: 0.6 },
  lookUp: bothSides("eyeLookUp", 0.5),
  lookDown: bothSides("eyeLookDown", 0.5),
};

/** The teeth are a separate mesh, with t_ morphs. Vowels at full weight open the mouth too far. */
const VALID = {
  open: { AE_AA_h: 0.5, t_AE_AA_h: 0.5 },
  wide: { TD_I_h: 0.45, t_TD_I_h: 0.45 },
  round: { UW_U_h: 0.65, t_UW_U_h: 0.65 },
  teeth: { S_h: 0.8, t_S_h: 0.8 },
  smile: { RsmileClose_h: 0.8, LsmileClose_h: 0.8 },
  blink: { ReyeClose_h: 1, LeyeClose_h: 1 },
  browsUp: { RbrowUp_h: 0.5, LbrowUp_h: 0.5, RRbrowUp_h: 0.4, LLbrowUp_h: 0.4 },
  browsDown: { RbrowDown_h: 0.5, LbrowDown_h: 0.5 },
};

/** Each shape uses the first family that has it, so it is not applied twice if a file has two. */
export const FAMILIES: Partial<Record<Shape, MorphWeights>>[] = [OCULUS, ARKIT, VALID];

/** Removes differences between exporters: a prefix with a dot, case, and _L or _R for a side. */
export function normalizeName(morph: string): string {
  return morph.replace(/^.*\./, "").toLowerCase().replace(/_l$/, "left").replace(/_r$/, "right");
}
