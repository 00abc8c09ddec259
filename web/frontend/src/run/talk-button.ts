/** Push-to-talk: a button to hold, and the space bar. */

import { byId } from "../shared/dom";

const button = byId<HTMLButtonElement>("talk");

export class TalkButton {
  isDown = false;

  constructor(private readonly changed: (isDown: boolean) => void) {
    button.hidden = false;
    button.onpointerdown = ({ pointerId, button: which }) => {
      if (which !== 0) return;
      button.setPointerCapture(pointerId);
      this.set(true);
    };
    button.onlostpointercapture = () => this.set(false);
    button.oncontextmenu = (event) => event.preventDefault(); // a long touch would open it
    addEventListener("keydown", (event) => this.followKey(event, true));
    addEventListener("keyup", (event) => this.followKey(event, false));
    addEventListener("blur", () => this.set(false)); // the key may go up in another window
  }

  set(isDown: boolean): void {
    if (isDown === this.isDown) return;
    this.isDown = isDown;
    button.ariaPressed = String(isDown);
    this.changed(isDown);
  }

  private followKey(event: KeyboardEvent, isDown: boolean): void {
    const isTyping = (event.target as Element).matches("input, select, textarea");
    if (event.code !== "Space" || !(this.isDown || (button.offsetParent && !isTyping))) return;
    event.preventDefault(); // or it would press "Hang up", if that has the focus
    this.set(isDown);
  }
}
