/** Points the camera at the head and shoulders, whatever units the model is in. */

import { Box3, Group, MathUtils, type Object3D, PerspectiveCamera, Vector3 } from "three";

import { findBone } from "./body";
import type { Morph } from "./expression";

/** A narrow field of view, as in portrait photos, so that the nose does not look too large. */
const FIELD_OF_VIEW_DEGREES = 18;
/** The unit of these three is the head's height, from the jaw to the top of the hair. */
const FRAME_HEIGHT = 2.25;
const HEADROOM = 0.22;
const MIN_FRAME_WIDTH = 1.4;

/** Moves and scales a model so that its head starts at the origin and is one unit tall. */
export function normalizeModel(model: Object3D, jawMorphs: Morph[]): Object3D {
  model.updateMatrixWorld(true);
  const head = findBone(model, "Head");
  const base = head?.getWorldPosition(new Vector3()) ?? jawPosition(jawMorphs);
  const height = new Box3().setFromObject(model, true).max.y - base.y;
  if (!(height > 0)) throw new Error("its head cannot be found");
  model.position.sub(base);
  const figure = new Group().add(model);
  figure.scale.setScalar(1 / height);
  return figure;
}

export class HeadCamera extends PerspectiveCamera {
  constructor() {
    super(FIELD_OF_VIEW_DEGREES, 1, 1, 100);
  }

  fit(aspect: number): void {
    const height = Math.max(FRAME_HEIGHT, MIN_FRAME_WIDTH / aspect);
    const distance = height / 2 / Math.tan(MathUtils.degToRad(this.fov / 2));
    this.position.set(0, 1 + HEADROOM - height / 2, distance);
    this.aspect = aspect;
    this.updateProjectionMatrix();
  }
}

/** The middle of the vertices that an opening mouth moves most. */
function jawPosition(jawMorphs: Morph[]): Vector3 {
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
