import type { Drawing, Pose } from "../pose";

export const LOOKS = { mei: {}, leo: {}, amara: {} };
export type Look = keyof typeof LOOKS;

export class Portrait implements Drawing {
  readonly element = document.createElementNS("http://www.w3.org/2000/svg", "svg");

  constructor(look: Look) {
    this.element.setAttribute("viewBox", "0 0 400 440");
    this.element.dataset.look = look;
  }

  draw(_pose: Pose): void {}

  dispose(): void {
    this.element.remove();
  }
}
