/** Points the camera at the head and shoulders, whatever units the model is in. */

import { Box3, Group, MathUtils, type Object3D, PerspectiveCamera, Vector3 } from "three";

import { findBone } from "./body";
import type { Morph } from "./expression";

/** A long lens, as portrait photographers use, which does not swell the nose. */
const FIELD_OF_VIEW_DEGREES = 18;
/** These are in heads, measured from the jaw to the top of the hair. */
const FRAME_HEIGHT = 2.25;
const HEADROOM = 0.22;
const NARROWEST_FRAME = 1.4;

/** Moves and scales a model so that its head stands on the origin and is one unit tall. */
export function standardise(model: Object3D, jawMorphs: Morph[]): Object3D {
  model.updateMatrixWorld(true);
  const head = findBone(model, "Head");
  const base = head?.getWorldPosition(new Vector3()) ?? jawOf(jawMorphs);
  const height = new Box3().setFromObject(model, true).max.y - base.y;
  if (!(height > 0)) throw new Error("its head cannot be found");
  model.position.sub(base);
  const figure = new Group().add(model);
  figure.scale.setScalar(1 / height);
  return figure;
}

export class BustCamera extends PerspectiveCamera {
  constructor() {
    super(FIELD_OF_VIEW_DEGREES, 1, 1, 100);
  }

  fit(aspect: number): void {
    const height = Math.max(FRAME_HEIGHT, NARROWEST_FRAME / aspect);
    const distance = height / 2 / Math.tan(MathUtils.degToRad(this.fov / 2));
    this.position.set(0, 1 + HEADROOM - height / 2, distance);
    this.aspect = aspect;
    this.updateProjectionMatrix();
  }
}

/** The middle of the vertices that an opening mouth moves most. */
function jawOf(jawMorphs: Morph[]): Vector3 {
  const [jaw, vertex] = [new Box3(), new Vector3()];
  for (const { mesh, index } of jawMorphs) {
    const moves = mesh.geometry.morphAttributes.position?.[index];
    if (!moves) continue;
    const distances = Array.from({ length: moves.count }, (_, i) =>
      vertex.fromBufferAttribute(moves, i).length(),
    );
    const furthest = distances.reduce((a, b) => Math.max(a, b));
    for (const [i, distance] of distances.entries()) {
      if (distance <= furthest / 2) continue;
      jaw.expandByPoint(mesh.localToWorld(mesh.getVertexPosition(i, vertex)));
    }
  }
  return jaw.getCenter(vertex);
}
