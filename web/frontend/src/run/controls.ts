/** The status line and the call's buttons. They show the call's state, and hold none. */

import type { Face, Mood } from "../face/index";
import { byId, moveFocus } from "../shared/dom";
import { PageError } from "../shared/http";
import { onLanguageChange } from "../shared/language";
import type { Call } from "./call";
import { isCalling, statusOf } from "./call-state";
import { conversation } from "./conversation";
import { showNotice } from "./notices";
import { settings } from "./settings";
import { strings } from "./strings";

const MOODS: Partial<Record<ReturnType<typeof statusOf>, Mood>> = {
  listening: "listening",
  released: "listening",
  thinking: "thinking",
  lookingUp: "thinking",
  speaking: "speaking",
};

const callButton = byId<HTMLButtonElement>("call");
const soundButton = byId("sound");
const continueButton = byId("continue");
const newButton = byId("new");

export function showControls(call: Call, face: Face): void {
  // Ignore a double click's second click and a key repeat: they would undo the first press.
  callButton.onclick = ({ detail }) =>
    detail > 1 || (isCalling(call.state.phase) ? call.send("end") : call.start());
  callButton.onkeydown = ({ key, repeat }) => !(repeat && key === "Enter");
  soundButton.onclick = () => void call.room?.turnSoundOn();
  continueButton.onclick = () => {
    call.send("reopen");
    callButton.focus();
  };
  newButton.onclick = () => {
    call.startOver();
    callButton.focus();
    if (!conversation.canGoOn) showNotice("call", new PageError("needs_link"));
  };
  call.watch(() => draw(call, face));
  onLanguageChange(() => draw(call, face));
}

function draw({ state, afterEnding }: Call, face: Face): void {
  const { phase, isSoundBlocked } = state;
  const status = statusOf(state);
  Object.assign(document.body.dataset, { phase, state: status });
  document.body.classList.toggle("calling", isCalling(phase));
  // A screen reader would announce the same text again.
  if (byId("status").textContent !== strings[status]) byId("status").textContent = strings[status];
  byId("disclosure").textContent =
    status === "joined" ? strings.disclosureWithStaff : strings.disclosure;
  byId("recording").hidden = !(settings.records_audio && isCalling(phase));
  callButton.lastChild!.textContent = isCalling(phase) ? strings.hangUp : strings.start;
  callButton.disabled = afterEnding === "mustChoose";
  continueButton.hidden = phase !== "ended" || settings.kiosk;
  byId("ending").hidden = afterEnding !== "startsOver" || settings.kiosk;
  newButton.textContent = conversation.isOnlyOne ? strings.clear : strings.newConversation;
  if (!isSoundBlocked) moveFocus(soundButton, byId("captions"));
  soundButton.hidden = !isSoundBlocked;
  face.mute(isSoundBlocked);
  face.mood = MOODS[status] ?? "idle";
}
