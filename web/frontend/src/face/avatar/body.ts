/** Applies a pose to a model's bones. If a bone is missing, its movement is skipped. */

import { Euler, type Object3D, Quaternion, Vector3 } from "three";

import type { Pose } from "../pose";

/** Radians at the ends of a pose's range. */
const MAX_ANGLE = { turn: 0.26, nod: 0.16, tilt: 0.11, gazeX: 0.3, gazeY: 0.2, breath: 0.014 };
/** How far a hanging arm stands out from the body, for each unit of its length. */
const ARM_SPREAD = 0.16;
const SHOULDER_DROP = 0.14;

export class Body {
  private readonly head: Joint;
  private readonly neck?: Joint;
  private readonly chest?: Joint;
  private readonly eyes: Joint[];

  constructor(model: Object3D, { turnEyes }: { turnEyes: boolean }) {
    const joint = (...names: string[]) => {
      const bone = findBone(model, ...names);
      return bone && new Joint(bone);
    };
    lowerArm(model, "Left");
    lowerArm(model, "Right");
    // With no head bone the whole figure turns, about where its head is.
    this.head = joint("Head") ?? new Joint(model);
    this.neck = joint("Neck");
    this.chest = joint("Spine2", "UpperChest", "Chest", "Spine1", "Spine");
    const eyes = turnEyes ? [joint("LeftEye"), joint("RightEye")] : [];
    this.eyes = eyes.filter((eye) => eye !== undefined);
  }

  show({ head, gaze, breath }: Pose): void {
    const up = head.nod * MAX_ANGLE.nod;
    const right = head.turn * MAX_ANGLE.turn;
    const tilt = head.tilt * MAX_ANGLE.tilt;
    const neckShare = this.neck ? 0.35 : 0;
    this.neck?.orient(up * neckShare, right * neckShare, tilt * neckShare);
    this.head.orient(up * (1 - neckShare), right * (1 - neckShare), tilt * (1 - neckShare));
    this.chest?.orient(breath * MAX_ANGLE.breath, 0, 0);
    // The eyes turn opposite to the head, so that they keep looking at the visitor.
    for (const eye of this.eyes) {
      eye.orient(gaze.y * MAX_ANGLE.gazeY - up / 2, gaze.x * MAX_ANGLE.gazeX - right / 2, 0);
    }
  }
}

/** Finds the first of the named bones. Ignores a prefix, as in mixamorigHead or CC_Base_Head. */
export function findBone(model: Object3D, ...names: string[]): Object3D | undefined {
  const bones = model.getObjectsByProperty("type", "Bone");
  return names
    .map((name) => new RegExp(`^(mixamorig\\d*|.*_)?${name}(_\\d+)?$`, "i"))
    .map((pattern) => bones.find((bone) => pattern.test(bone.name)))
    .find((bone) => bone !== undefined);
}

/** Rotates a bone about the viewer's axes, because a bone's own axes differ between rigs. */
class Joint {
  private readonly rest: Quaternion;
  private readonly toWorld: Quaternion;

  constructor(private readonly bone: Object3D) {
    this.rest = bone.quaternion.clone();
    this.toWorld = bone.getWorldQuaternion(new Quaternion());
  }

  orient(up: number, right: number, tilt: number): void {
    this.turn(new Quaternion().setFromEuler(new Euler(-up, right, -tilt)));
  }

  turn(rotation: Quaternion): void {
    const local = this.toWorld.clone().invert().multiply(rotation).multiply(this.toWorld);
    this.bone.quaternion.copy(this.rest).multiply(local);
  }
}

/** Lowers an arm to the side. Avatars are exported with their arms held out. */
function lowerArm(model: Object3D, side: "Left" | "Right"): void {
  const arm = findBone(model, `${side}Arm`, `${side}UpperArm`);
  const elbow = findBone(model, `${side}ForeArm`, `${side}LowerArm`);
  if (!arm || !elbow) return;
  const shoulder = findBone(model, `${side}Shoulder`);
  if (shoulder) new Joint(shoulder).orient(0, 0, side === "Left" ? SHOULDER_DROP : -SHOULDER_DROP);
  const current = elbow.getWorldPosition(new Vector3()).sub(arm.getWorldPosition(new Vector3()));
  const target = new Vector3(Math.sign(current.x) * ARM_SPREAD, -1, 0);
  new Joint(arm).turn(new Quaternion().setFromUnitVectors(current.normalize(), target.normalize()));
}
