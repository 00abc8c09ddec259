/** A call as the server gives it, and the moments in it that the console marks. */

import type { Step, Turn } from "../shared/timeline";
import type { CallRow } from "./conversation-list";
import type { Value } from "./fields";

export interface StoredTurn extends Turn {
  source: "speech" | "text" | "agent";
  /** Unix time of the end of the visitor's speech. The turn's other times count from it. */
  at: number;
  speech_seconds: number | null;
  confirmed: number | null;
  finished_chance: number | null;
  planned_wait: number | null;
  wait_reason: "words" | "dictation" | "pauses" | "recognition" | "button" | "length" | null;
}

export interface Handover {
  at: number;
  state: NonNullable<CallRow["handover"]>;
  reason: string;
}

export interface Call extends CallRow {
  seen: number;
  /** Unix time of the recording's first second. */
  audio_began: number | null;
  context: object;
  extracted: Record<string, Value> | null;
  handovers: Handover[];
  turns: StoredTurn[];
}

export const startOf = (turn: StoredTurn) => turn.at - (turn.speech_seconds ?? 0);

/** A request that was made because an earlier one failed, was late, or was skipped. */
export function isFailover({ stage, outcome, why }: Step): boolean {
  const isPlanned = ["", "first choice", "reminder"].includes(why);
  return stage !== "tool" && outcome !== "skipped" && !isPlanned;
}
