/** Shows a pose with a model's morph targets, on every mesh that has them. */

import { Mesh, type Object3D } from "three";

import type { Pose } from "../pose";
import { FAMILIES, plainName, type Recipe, type Shape } from "./morph-names";

export interface Morph {
  mesh: Mesh;
  index: number;
  name: string;
}

interface Lever extends Morph {
  shape: Shape;
  weight: number;
}

export class Expression {
  /** What these move is how the head is found, in a model with no bones to say. */
  readonly jawMorphs: Morph[];
  readonly movesEyes: boolean;
  private readonly levers: Lever[] = [];

  constructor(model: Object3D) {
    const morphs = morphsOf(model);
    for (const family of FAMILIES) {
      for (const [shape, recipe] of Object.entries(family) as [Shape, Recipe][]) {
        if (!this.has(shape)) this.levers.push(...leversFor(shape, recipe, morphs));
      }
    }
    if (!this.has("open")) throw new Error("it has no ARKit, Oculus or VALID mouth morphs");
    this.jawMorphs = this.levers.filter(({ shape }) => shape === "open");
    this.movesEyes = this.has("lookLeft");
  }

  show(pose: Pose): void {
    const amounts = amountsIn(pose);
    for (const { mesh, index } of this.levers) mesh.morphTargetInfluences![index] = 0;
    for (const { mesh, index, shape, weight } of this.levers) {
      mesh.morphTargetInfluences![index]! += weight * Math.max(0, amounts[shape]);
    }
  }

  private has(shape: Shape): boolean {
    return this.levers.some((lever) => lever.shape === shape);
  }
}

function morphsOf(model: Object3D): Morph[] {
  const morphs: Morph[] = [];
  model.traverse((mesh) => {
    if (!(mesh instanceof Mesh)) return;
    for (const [name, index] of Object.entries<number>(mesh.morphTargetDictionary ?? {})) {
      morphs.push({ mesh, index, name: plainName(name) });
    }
  });
  return morphs;
}

function leversFor(shape: Shape, recipe: Recipe, morphs: Morph[]): Lever[] {
  return Object.entries(recipe).flatMap(([wanted, weight]) =>
    morphs
      .filter(({ name }) => name === plainName(wanted))
      .map((morph) => ({ ...morph, shape, weight })),
  );
}

function amountsIn({ mouth, smile, blink, brows, gaze }: Pose): Record<Shape, number> {
  return {
    ...mouth,
    // Morphs add up, and nobody can smile and say "oo" at once.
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
