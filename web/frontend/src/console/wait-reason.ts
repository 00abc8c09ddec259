/** Says in plain words why the agent answered a spoken turn when it did. */

import { translated } from "../shared/language";
import type { StoredTurn } from "./call";
import { fill } from "./strings";

const sentences = translated({
  finished: [
    "The visitor sounded finished ({chance} likely), so the agent waited for {wait} s of silence.",
    "访客听起来已经说完（可能性 {chance}），所以坐席等待了 {wait} 秒的静音。",
  ],
  unfinished: [
    "The visitor sounded unfinished (only {chance} likely to be done), so the agent waited for {wait} s of silence.",
    "访客听起来还没说完（说完的可能性只有 {chance}），所以坐席等待了 {wait} 秒的静音。",
  ],
  dictation: [
    "The visitor was giving a number or a spelling ({chance} likely to be complete), so the agent waited for {wait} s of silence.",
    "访客在报号码或拼写（已报完的可能性 {chance}），所以坐席等待了 {wait} 秒的静音。",
  ],
  pauses: [
    "The visitor had paused in mid-sentence before, so the agent waited longer: {wait} s ({chance} likely to be done).",
    "访客之前曾在句中停顿，所以坐席多等了一会儿：共 {wait} 秒（说完的可能性 {chance}）。",
  ],
  recognition: [
    "The agent meant to wait {wait} s ({chance} likely to be done), but the transcript came later.",
    "坐席原定等待 {wait} 秒（说完的可能性 {chance}），但识别结果来得更晚。",
  ],
  button: ["The visitor let go of the talk button.", "访客松开了说话按钮。"],
  length: ["The visitor reached the limit on a turn's length.", "访客这一轮已达时长上限。"],
  confirmed: ["The turn ended {after} s after their last word.", "本轮在最后一个字之后 {after} 秒结束。"],
});

export function whyItWaited(turn: StoredTurn): string {
  const { wait_reason: reason, finished_chance: chance, planned_wait, confirmed } = turn;
  const kind = reason !== "words" ? reason : (chance ?? 1) >= 0.5 ? "finished" : "unfinished";
  const text = [kind && sentences[kind], confirmed !== null && sentences.confirmed];
  return fill(text.filter(Boolean).join(" "), {
    chance: chance === null ? "–" : `${Math.min(99, Math.max(1, Math.round(100 * chance)))}%`,
    wait: planned_wait?.toFixed(2) ?? "–",
    after: confirmed?.toFixed(2) ?? "–",
  });
}
