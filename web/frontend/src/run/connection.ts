/** Starts and ends calls, and joins a new room after a network failure or a reload. */

import type { Face } from "../face/index";
import { byId, moveFocus } from "../shared/dom";
import { PageError } from "../shared/http";
import { readStored, writeStored } from "../shared/session-storage";
import { Call, type CallListener, type CallState } from "./call";
import { Microphone } from "./microphone";
import { dismiss, showNotice } from "./notices";
import { settings } from "./settings";
import { strings } from "./strings";

const LEFT_AT_KEY = `${settings.project}.leftAt`;
const RESUME_WITHIN_MS = 30_000; // a page that is reopened later than this does not resume the call
const REJOIN_MS = 60_000;
const REJOIN_PAUSE_MS = 2000;

const callButton = byId<HTMLButtonElement>("call");
const soundButton = byId<HTMLButtonElement>("sound");

export class Connection {
  call?: Call;
  private readonly microphone = new Microphone((isDown) => this.call?.sendTalkState(isDown));

  constructor(
    private readonly face: Face,
    private readonly onInspectorUpdate: CallListener["onInspectorUpdate"],
  ) {
    callButton.disabled = false;
    // Ignore a double click's second click and a key repeat: they would undo the first press.
    callButton.onclick = ({ detail }) => detail > 1 || (this.call ? this.hangUp() : this.start());
    callButton.onkeydown = ({ key, repeat }) => !(repeat && key === "Enter");
    soundButton.onclick = () => void this.turnSoundOn();
    addEventListener("pagehide", () => {
      if (this.call) writeStored(LEFT_AT_KEY, Date.now());
      this.hangUp();
    });
    this.showState("idle");
    const leftAt = readStored<number>(LEFT_AT_KEY) ?? 0;
    writeStored(LEFT_AT_KEY, 0);
    if (Date.now() - leftAt < RESUME_WITHIN_MS) this.connect();
  }

  connect(): void {
    dismiss("call");
    this.showState("connecting");
    void this.microphone.open();
    void this.join(0);
  }

  /** Moves the call to a new room, after a lost connection or a change of credential. */
  reconnect(): void {
    if (this.call) void this.join(Date.now() + REJOIN_MS);
  }

  showState(state: CallState | "idle"): void {
    document.body.dataset.state = state;
    document.body.classList.toggle("calling", state === "connecting" || this.call !== undefined);
    byId("status").textContent = strings[state];
    callButton.lastChild!.textContent = document.body.matches(".calling")
      ? strings.hangUp
      : strings.start;
    const moods = { lookingUp: "thinking", connecting: "idle", reconnecting: "idle" } as const;
    this.face.mood = moods[state as keyof typeof moods] ?? state;
  }

  private start(): void {
    this.microphone.clearStoredMute();
    this.connect();
  }

  private async join(retryUntil: number): Promise<void> {
    this.call?.leave();
    const call = (this.call = new Call(this.face, {
      onState: (state) => this.showState(state),
      onSoundBlocked: (blocked) => this.showSoundBlocked(blocked),
      onInspectorUpdate: this.onInspectorUpdate,
      onEnded: (unexpected) => (unexpected ? this.reconnect() : this.fail(new PageError("ended"))),
    }));
    if (retryUntil) this.showState("reconnecting");
    this.onInspectorUpdate({ health: [] });
    try {
      await call.join();
      if (this.call === call) await this.microphone.publishTo(call.room);
    } catch (error) {
      const mayRetry = Date.now() < retryUntil && (error as PageError).code !== "key_required";
      if (mayRetry) await new Promise((resolve) => setTimeout(resolve, REJOIN_PAUSE_MS));
      if (this.call !== call) return;
      if (mayRetry) await this.join(retryUntil);
      else this.fail(error);
    }
  }

  private fail(error: unknown): void {
    this.hangUp();
    const retry = (error as PageError).code === "ended" ? undefined : () => this.connect();
    showNotice("call", error, retry);
  }

  private hangUp(): void {
    this.call?.leave();
    this.call = undefined;
    this.microphone.close();
    dismiss("microphone");
    this.showSoundBlocked(false);
    this.onInspectorUpdate({ health: [] });
    this.showState("idle");
  }

  private showSoundBlocked(blocked: boolean): void {
    if (!blocked) moveFocus(soundButton, byId("captions"));
    soundButton.hidden = !blocked;
    this.face.mute(blocked);
  }

  private async turnSoundOn(): Promise<void> {
    try {
      await this.call?.room.startAudio();
      await this.call?.rpc("greet");
    } catch {
      // Either sound is still blocked and the button stays, or the agent has not greeted yet.
    }
  }
}
