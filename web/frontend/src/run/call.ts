/** Runs the call's state machine. `send` changes the phase, and `enter` does what it needs. */

import type { Face } from "../face/index";
import { PageError } from "../shared/http";
import { end } from "./api";
import { isCalling, nextPhase, type CallEvent, type CallState, type Phase } from "./call-state";
import { consent } from "./consent";
import { conversation } from "./conversation";
import { Microphone } from "./microphone";
import { dismiss, showNotice } from "./notices";
import { PendingPictures } from "./pictures";
import { CallRoom, type InspectorUpdate } from "./room";
import { settings } from "./settings";

const AGENT_WAIT_MS = 40_000; // time for the server to replace an agent that has died
const REDIAL_MS = 60_000;
const REDIAL_PAUSE_MS = 2000;
const MAX_DROPS = 4; // with no steady stretch of the call between them
const STEADY_MS = 60_000;
const FINAL_ERRORS = ["key_required", "needs_link", "budget_exceeded", "unknown_project"];

export class Call {
  state: Readonly<CallState> = {
    phase: "idle",
    activity: "listening",
    microphone: "off",
    isSoundBlocked: false,
  };
  room?: CallRoom;
  /** When the call last stopped being live, by `performance.now()`. */
  downSince = 0;
  readonly microphone = new Microphone({
    onState: (microphone) => this.update({ microphone }),
    onTalk: (isDown) => this.room?.sendTalkState(isDown),
    onSound: () => this.state.phase === "live" && this.onSpeech?.(),
  });
  /** Called when the visitor may have begun to speak to the agent. */
  onSpeech?: () => void;

  private readonly watchers: ((state: CallState) => void)[] = [];
  private pictures = new PendingPictures();
  private timer?: number;
  private redialUntil = 0;
  private drops = 0;

  constructor(
    private readonly face: Face,
    private readonly onInspectorUpdate: (update: InspectorUpdate) => void,
  ) {}

  /** What the visitor's next call or message does to a conversation that has ended. */
  get afterEnding(): "continues" | "startsOver" | "mustChoose" | undefined {
    if (this.state.phase !== "ended") return undefined;
    if (conversation.isSitesOnlyOne) return "continues";
    return conversation.isOnlyOne ? "mustChoose" : "startsOver";
  }

  /** Calls `watcher` now, and after each change. */
  watch(watcher: (state: CallState) => void): void {
    this.watchers.push(watcher);
    watcher(this.state);
  }

  send(event: CallEvent): void {
    const previous = this.state.phase;
    const phase = nextPhase(previous, event);
    if (!phase) return;
    if (previous === "live" || previous === "idle") this.downSince = performance.now();
    this.update({ phase });
    this.microphone.noteCallIsLive(phase === "live");
    this.enter(phase, previous);
  }

  start({ keepsMute = false } = {}): void {
    if (!conversation.canGoOn) return showNotice("call", new PageError("needs_link"));
    const begin = () => {
      this.leaveEnding();
      consent.isGiven = true;
      consent.coversRecording = settings.records_audio;
      if (!keepsMute) this.microphone.isMuted = false;
      if (this.state.phase === "idle") void this.microphone.open();
      this.send("start");
    };
    // After a call that failed, someone else may be at a kiosk.
    const isAccepted = consent.isGiven && this.state.phase !== "ended" && !settings.kiosk;
    const isTold = consent.coversRecording || !settings.records_audio;
    if (consent.isNeeded && !(isAccepted && isTold)) consent.ask(begin);
    else begin();
  }

  /** Call it before a new call or message. */
  leaveEnding(): void {
    if (this.afterEnding === "continues") this.send("reopen");
    else if (this.afterEnding) this.startOver({ keepsDraft: true });
  }

  /** Hangs up and forgets the conversation, here and on the server. */
  startOver({ keepsDraft = false } = {}): void {
    end(conversation.session);
    conversation.forget({ keepsDraft });
    this.send("end");
    this.update({ typedTurn: undefined });
    this.send("reopen");
  }

  /** Calls the watchers, after a change that the state does not hold. */
  notifyWatchers(): void {
    for (const watcher of this.watchers) watcher(this.state);
  }

  noteTypedTurn(typedTurn: CallState["typedTurn"]): void {
    this.update({ typedTurn });
  }

  private enter(phase: Phase, previous: Phase): void {
    clearTimeout(this.timer);
    switch (phase) {
      case "dialling":
      case "redialling":
        if (previous === "idle") {
          dismiss("call");
          this.drops = 0;
        }
        if (previous !== "redialling") {
          if (this.drops++ > MAX_DROPS) return this.giveUp();
          this.redialUntil = Date.now() + REDIAL_MS;
        }
        this.timer = setTimeout(() => this.retryOrFail(new PageError("busy")), AGENT_WAIT_MS);
        return void this.dial();
      case "live":
        this.timer = setTimeout(() => (this.drops = 0), STEADY_MS);
        return dismiss("call");
      case "recovering":
        this.timer = setTimeout(() => this.send("drop"), AGENT_WAIT_MS);
        return;
      case "idle":
      case "ended": {
        this.leaveRoom();
        this.microphone.close();
        this.pictures = new PendingPictures(); // the last room may still add to the old ones
        dismiss("call");
        // Unless the first dial has just failed, a kiosk's visitor may have walked away.
        const isOver = isCalling(previous) && (phase === "ended" || previous !== "dialling");
        if (isOver && settings.kiosk) this.startOver();
      }
    }
  }

  private async dial(): Promise<void> {
    this.leaveRoom();
    const room = (this.room = new CallRoom(this.face, this.pictures, {
      onActivity: (activity) => {
        if (activity) this.update({ activity });
        this.send(activity ? "answer" : "stall");
      },
      onSoundBlocked: (isSoundBlocked) => this.update({ isSoundBlocked }),
      onInspectorUpdate: this.onInspectorUpdate,
      onSpeech: () => this.onSpeech?.(),
      onClosed: () => this.send("end"),
      onGivenUp: () => this.giveUp(),
      onLost: () =>
        this.state.phase === "redialling"
          ? this.retryOrFail(new PageError("unreachable"))
          : this.send("drop"),
    }));
    try {
      await room.join(this.state.phase === "redialling");
      if (this.room === room) void this.microphone.publishTo(room);
    } catch (error) {
      if (this.room === room) this.retryOrFail(error);
    }
  }

  private retryOrFail(error: unknown): void {
    const isFinal = FINAL_ERRORS.includes((error as PageError).code);
    if (this.state.phase === "redialling" && Date.now() < this.redialUntil && !isFinal) {
      clearTimeout(this.timer);
      this.leaveRoom();
      this.timer = setTimeout(() => this.send("drop"), REDIAL_PAUSE_MS);
      return;
    }
    this.giveUp(error);
  }

  private giveUp(error: unknown = new PageError("lost")): void {
    this.send("fail");
    showNotice("call", error, () => this.start({ keepsMute: true }));
  }

  private leaveRoom(): void {
    this.room?.leave();
    this.room = undefined;
    void this.microphone.publishTo(undefined);
    this.update({ isSoundBlocked: false });
    this.onInspectorUpdate({ health: [] });
  }

  private update(changes: Partial<CallState>): void {
    this.state = { ...this.state, ...changes };
    this.notifyWatchers();
  }
}
