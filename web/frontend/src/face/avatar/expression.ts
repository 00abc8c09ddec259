/** Applies a pose to a model's morph targets, on every mesh that has them. */

import { Mesh, type Object3D } from "three";

import type { Pose } from "../pose";
import { FAMILIES, normalizeName, type MorphWeights, type Shape } from "./morph-names";

export interface Morph {
  mesh: Mesh;
  index: number;
  name: string;
}

interface MorphBinding extends Morph {
  shape: Shape;
  weight: number;
}

export class Expression {
  /** The morphs that open the mouth. They locate the head in a model that has no head bone. */
  readonly jawMorphs: Morph[];
  readonly movesEyes: boolean;
  private readonly bindings: MorphBinding[] = [];

  constructor(model: Object3D) {
    const morphs = morphsOf(model);
    for (const family of FAMILIES) {
      for (const [shape, weights] of Object.entries(family) as [Shape, MorphWeights][]) {
        if (!this.has(shape)) this.bindings.push(...bindingsFor(shape, weights, morphs));
      }
    }
    if (!this.has("open")) throw new Error("it has no ARKit, Oculus or VALID mouth morphs");
    this.jawMorphs = this.bindings.filter(({ shape }) => shape === "open");
    this.movesEyes = this.has("lookLeft");
  }

  show(pose: Pose): void {
    const amounts = shapeAmounts(pose);
    for (const { mesh, index } of this.bindings) mesh.morphTargetInfluences![index] = 0;
    for (const { mesh, index, shape, weight } of this.bindings) {
      mesh.morphTargetInfluences![index]! += weight * Math.max(0, amounts[shape]);
    }
  }

  private has(shape: Shape): boolean {
    return this.bindings.some((binding) => binding.shape === shape);
  }
}

function morphsOf(model: Object3D): Morph[] {
  const morphs: Morph[] = [];
  model.traverse((mesh) => {
    if (!(mesh instanceof Mesh)) return;
    for (const [name, index] of Object.entries<number>(mesh.morphTargetDictionary ?? {})) {
      morphs.push({ mesh, index, name: normalizeName(name) });
    }
  });
  return morphs;
}

function bindingsFor(shape: Shape, weights: MorphWeights, morphs: Morph[]): MorphBinding[] {
  return Object.entries(weights).flatMap(([wanted, weight]) =>
    morphs
      .filter(({ name }) => name === normalizeName(wanted))
      .map((morph) => ({ ...morph, shape, weight })),
  );
}

function shapeAmounts({ mouth, smile, blink, brows, gaze }: Pose): Record<Shape, number> {
  return {
    ...mouth,
    // Morphs add together, so reduce the smile while the lips are rounded.
    smile: smile * (1 - mouth.round),
    blink,
    browsUp: brows,
    browsDown: -brows,
    lookLeft: -gaze.x,
    lookRight: gaze.x,
    lookUp: gaze.y,
    lookDown: -gaze.y,
  };
}
