/** Push-to-talk: the visitor holds a button or the space bar. */

import { byId } from "../shared/dom";

const button = byId<HTMLButtonElement>("talk");

export class TalkButton {
  isDown = false;

  constructor(private readonly onChange: (isDown: boolean) => void) {
    button.hidden = false;
    button.onpointerdown = ({ pointerId, button: which }) => {
      if (which !== 0) return;
      button.setPointerCapture(pointerId);
      this.set(true);
    };
    button.onlostpointercapture = () => this.set(false);
    button.oncontextmenu = (event) => event.preventDefault(); // a long touch opens the menu
    addEventListener("keydown", (event) => this.handleKey(event, true));
    addEventListener("keyup", (event) => this.handleKey(event, false));
    addEventListener("blur", () => this.set(false)); // the key may be released elsewhere
  }

  set(isDown: boolean): void {
    if (isDown === this.isDown) return;
    this.isDown = isDown;
    button.ariaPressed = String(isDown);
    this.onChange(isDown);
  }

  private handleKey(event: KeyboardEvent, isDown: boolean): void {
    const isTyping = (event.target as Element).matches("input, select, textarea");
    if (event.code !== "Space" || !(this.isDown || (button.offsetParent && !isTyping))) return;
    event.preventDefault(); // otherwise Space would click "Hang up" when that has the focus
    this.set(isDown);
  }
}
