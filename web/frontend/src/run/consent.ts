/** What each conversation must accept before the microphone opens: a notice, and a recording. */

import { byId } from "../shared/dom";
import { conversation } from "./conversation";
import { drawMarkdown } from "./markdown";
import { settings } from "./settings";

const dialog = byId<HTMLDialogElement>("consent");

class Consent {
  /** Whether this conversation has had a call, and so has accepted the notice. */
  isGiven = false;
  /** Whether what was accepted said that calls are recorded. If not, the agent says so aloud. */
  coversRecording = false;
  readonly isNeeded = Boolean(settings.notice || settings.records_audio);

  constructor() {
    if (settings.notice) drawMarkdown(byId("consent-text"), settings.notice);
    byId("consent-recording").hidden = !settings.records_audio;
    byId("decline").onclick = () => this.cancel();
    conversation.onForget(() => {
      this.isGiven = this.coversRecording = false;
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
