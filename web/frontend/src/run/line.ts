/** The visitor's line to the agent. It outlasts any one room: a blip or a reload takes another. */

import type { Face } from "../face/index";
import { byId, passFocus } from "../shared/dom";
import { Problem } from "../shared/http";
import { recall, remember } from "../shared/memory";
import { Call, type Listener, type State } from "./call";
import { Microphone } from "./microphone";
import { dismiss, explain } from "./notices";
import { settings } from "./settings";
import { words } from "./words";

const LEFT_AT = `${settings.project}.leftAt`;
const RELOAD_MS = 30_000; // a page that comes back later than this does not call by itself
const REJOIN_MS = 60_000;
const REJOIN_PAUSE_MS = 2000;

const callButton = byId<HTMLButtonElement>("call");
const soundButton = byId<HTMLButtonElement>("sound");

export class Line {
  call?: Call;
  private readonly microphone = new Microphone((isDown) => this.call?.talk(isDown));

  constructor(
    private readonly face: Face,
    private readonly inspected: Listener["inspected"],
  ) {
    callButton.disabled = false;
    // The second half of a double click, or a key held down, would undo the first.
    callButton.onclick = ({ detail }) => detail > 1 || (this.call ? this.hangUp() : this.start());
    callButton.onkeydown = ({ key, repeat }) => !(repeat && key === "Enter");
    soundButton.onclick = () => void this.turnSoundOn();
    addEventListener("pagehide", () => {
      if (this.call) remember(LEFT_AT, Date.now());
      this.hangUp();
    });
    this.show("idle");
    const leftAt = recall<number>(LEFT_AT) ?? 0;
    remember(LEFT_AT, 0);
    if (Date.now() - leftAt < RELOAD_MS) this.dial();
  }

  dial(): void {
    dismiss("call");
    this.show("connecting");
    void this.microphone.open();
    void this.join(0);
  }

  /** Takes a new room, as a new credential needs. */
  redial(): void {
    if (this.call) void this.join(Date.now() + REJOIN_MS);
  }

  show(state: State | "idle"): void {
    document.body.dataset.state = state;
    document.body.classList.toggle("calling", state === "connecting" || this.call !== undefined);
    byId("status").textContent = words[state];
    callButton.lastChild!.textContent = document.body.matches(".calling")
      ? words.hangUp
      : words.start;
    const moods = { lookingUp: "thinking", connecting: "idle", reconnecting: "idle" } as const;
    this.face.mood = moods[state as keyof typeof moods] ?? state;
  }

  private start(): void {
    this.microphone.forgetMute();
    this.dial();
  }

  private async join(triesUntil: number): Promise<void> {
    this.call?.leave();
    const call = (this.call = new Call(this.face, {
      state: (state) => this.show(state),
      soundBlocked: (blocked) => this.showSoundBlocked(blocked),
      inspected: this.inspected,
      ended: (byAccident) => (byAccident ? this.redial() : this.fail(new Problem("ended"))),
    }));
    if (triesUntil) this.show("reconnecting");
    this.inspected({ health: [] });
    try {
      await call.join();
      if (this.call === call) await this.microphone.publishTo(call.room);
    } catch (error) {
      const mayRetry = Date.now() < triesUntil && (error as Problem).code !== "key_required";
      if (mayRetry) await new Promise((resolve) => setTimeout(resolve, REJOIN_PAUSE_MS));
      if (this.call !== call) return;
      if (mayRetry) await this.join(triesUntil);
      else this.fail(error);
    }
  }

  private fail(error: unknown): void {
    this.hangUp();
    explain("call", error, (error as Problem).code === "ended" ? undefined : () => this.dial());
  }

  private hangUp(): void {
    this.call?.leave();
    this.call = undefined;
    this.microphone.close();
    dismiss("microphone");
    this.showSoundBlocked(false);
    this.inspected({ health: [] });
    this.show("idle");
  }

  private showSoundBlocked(blocked: boolean): void {
    if (!blocked) passFocus(soundButton, byId("captions"));
    soundButton.hidden = !blocked;
    this.face.mute(blocked);
  }

  private async turnSoundOn(): Promise<void> {
    try {
      await this.call?.room.startAudio();
      await this.call?.ask("greet");
    } catch {
      // Either the button is still showing, or the agent has yet to greet.
    }
  }
}
