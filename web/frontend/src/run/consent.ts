/** The project's notice, which each conversation must accept before the microphone opens. */

import { byId } from "../shared/dom";
import { conversation } from "./conversation";
import { drawMarkdown } from "./markdown";
import { settings } from "./settings";

const dialog = byId<HTMLDialogElement>("consent");

class Consent {
  /** Whether this conversation has had a call, and so has accepted the notice. */
  isGiven = false;

  constructor() {
    if (!settings.notice) return;
    drawMarkdown(byId("consent-text"), settings.notice);
    byId("decline").onclick = () => this.cancel();
    conversation.onForget(() => {
      this.isGiven = false;
      this.cancel();
    });
  }

  get isAsking(): boolean {
    return dialog.open;
  }

  ask(onAccept: () => void): void {
    // The second click of a double click on "Start talking" may land on this button.
    byId("accept").onclick = ({ detail }) => {
      if (detail > 1) return;
      dialog.close();
      onAccept();
    };
    dialog.showModal();
  }

  cancel(): void {
    dialog.close();
  }
}

export const consent = new Consent();
