/** The call's state machine, as data. `call.ts` runs it, and does the work of each phase. */

export type Phase =
  | "idle" // no call; typed messages go to `/say`
  | "dialling" // joining the first room, and waiting for its agent
  | "live"
  | "recovering" // still in the room, while LiveKit reconnects or a dead agent is replaced
  | "redialling" // joining a new room, with retries
  | "ended"; // the conversation goes on only if the visitor asks for that

export type CallEvent =
  | "start" // the visitor starts a call
  | "resume" // the page was reloaded in mid-call
  | "answer" // an agent or a member of staff is in the room
  | "stall" // nobody is, or the connection is down
  | "drop" // this room is of no more use
  | "fail" // no room can be joined, or no agent stays in one
  | "end" // either side has hung up
  | "reopen"; // the visitor continues the conversation, or starts a new one

const TRANSITIONS: Record<Phase, Partial<Record<CallEvent, Phase>>> = {
  idle: { start: "dialling", resume: "redialling", end: "ended" },
  dialling: { answer: "live", drop: "redialling", fail: "idle", end: "ended" },
  live: { stall: "recovering", drop: "redialling", fail: "idle", end: "ended" },
  recovering: { answer: "live", drop: "redialling", fail: "idle", end: "ended" },
  redialling: { answer: "live", drop: "redialling", fail: "idle", end: "ended" },
  ended: { reopen: "idle" },
};

/** The next phase, or undefined if the event means nothing in this one. */
export function nextPhase(phase: Phase, event: CallEvent): Phase | undefined {
  return TRANSITIONS[phase][event];
}

export function isCalling(phase: Phase): boolean {
  return phase !== "idle" && phase !== "ended";
}

/** What the other side is doing. The last two are the stages of a handover to a person. */
export type Activity =
  | "listening"
  | "thinking"
  | "lookingUp"
  | "speaking"
  | "writing" // no voice works, so the answer is only in the captions
  | "waiting"
  | "joined";

/** It is "released" while a push-to-talk button is up. */
export type MicrophoneState = "on" | "muted" | "released" | "off";

export interface CallState {
  phase: Phase;
  activity: Activity;
  microphone: MicrophoneState;
  /** The progress of the latest turn through `/say`. */
  typedTurn?: "thinking" | "answered";
  isSoundBlocked: boolean;
}

/** The name of the status line's string. */
export function statusOf({ phase, activity, microphone, typedTurn }: CallState) {
  if (phase === "idle") return typedTurn ?? "idle";
  if (phase === "ended") return "ended";
  if (phase === "dialling") return "connecting";
  if (phase !== "live") return "reconnecting";
  return activity === "listening" && microphone !== "on" ? microphone : activity;
}
