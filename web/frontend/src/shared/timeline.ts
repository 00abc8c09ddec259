/** Draws one turn as a timeline, from the end of the visitor's speech to the first reply audio. */

import { make } from "./dom";
import { dollars, seconds } from "./format";
import { translated } from "./language";
import { inPageLanguage } from "./server-words";

export type Stage = "stt" | "model" | "tool" | "tts";

export interface Step {
  stage: Stage;
  name: string;
  outcome: string;
  why: string;
  error: string | null;
  started: number;
  first: number | null;
  duration: number;
  wasted: boolean;
  input_tokens: number | null;
  output_tokens: number | null;
  cost: number | null;
  is_estimate?: boolean;
  detail?: string | null;
}

export interface Turn {
  id: string;
  heard: string | null;
  reply: string | null;
  interrupted: boolean;
  failed?: boolean;
  unheard?: boolean;
  unspoken?: boolean;
  unsupported_claim?: boolean;
  drill?: boolean;
  is_partial?: boolean;
  operator_text?: string | null;
  first_audio: number | null;
  passages: string[];
  steps: Step[];
}

const CORRECTED = /^(end_token|channels|unopened_thought|\w+_call)$/;

export const stageNames = translated<Stage>({
  stt: ["Ears", "识别"],
  model: ["Model", "模型"],
  tool: ["Tool", "工具"],
  tts: ["Voice", "语音"],
});

const strings = translated({
  firstAudio: ["first audio", "首个声音"],
  tokens: ["tokens in / out", "输入 / 输出 token"],
  cost: ["cost", "费用"],
  wasted: ["wasted", "浪费"],
  interrupted: ["interrupted", "被打断"],
  unanswered: ["no model answered", "没有模型回答"],
  unheard: ["no recogniser heard it", "未能识别"],
  unspoken: ["no voice spoke it", "未能播报"],
  unsupported_claim: ["said done, no tool did it", "声称已办，工具未办"],
  drill: ["drill", "演练"],
  unfinished: ["unfinished", "未完成"],
  operator: ["the operator's words", "运维人员的话"],
  dropped: ["not said: the visitor cut in", "未播报：访客插话"],
  hedge: ["hedge", "对冲"],
  retry: ["retry", "重试"],
  reminder: ["reminded to call a tool", "提醒调用工具"],
  handover: ["handover", "接续"],
  won: ["won", "胜出"],
  ok: ["ok", "完成"],
  lost: ["lost", "落败"],
  error: ["failed", "失败"],
  timeout: ["timed out", "超时"],
  skipped: ["skipped", "跳过"],
  cancelled: ["cancelled", "已取消"],
  filtered: ["filtered", "被过滤"],
  loop: ["looped", "陷入重复"],
  end_token: ["end token removed", "已去除结束符"],
  channels: ["channels removed", "已去除通道标记"],
  text_call: ["tool call as text", "工具调用写成了文本"],
  duplicate_call: ["duplicate call dropped", "已丢弃重复调用"],
  malformed_call: ["call repaired", "已修复调用"],
  unopened_thought: ["thought removed", "已去除思考内容"],
  running: ["running", "运行中"],
});

export function timeline(turn: Turn): HTMLElement {
  const steps = visibleSteps(turn.steps);
  const ends = steps.map((step) => step.started + step.duration);
  const span = 1.03 * Math.max(0.5, turn.first_audio ?? 0, ...ends);
  const rows = steps.map((step) => row(step, tagsOf(step, turn.steps), span));
  const chart = make("ol", { className: "steps" }, ...rows);
  if (turn.first_audio !== null)
    chart.style.setProperty("--audio", percentOf(turn.first_audio, span));
  return make(
    "article",
    { className: "turn" },
    turn.heard && make("p", { className: "heard" }, turn.heard),
    turn.reply && make("p", { className: "reply" }, turn.reply),
    !turn.reply && turn.operator_text && make("s", { className: "reply" }, turn.operator_text),
    steps.length > 0 && chart,
    make("footer", {}, ...marksOf(turn), ...totals(turn).map((text) => make("span", {}, text))),
  );
}

function marksOf(turn: Turn): HTMLElement[] {
  const isOperators = typeof turn.operator_text === "string";
  const marks: [unknown, string, string][] = [
    [isOperators, strings.operator, ""],
    [isOperators && turn.interrupted && !turn.steps.length, strings.dropped, "warning"],
    [turn.failed && !turn.unheard && !turn.unspoken, strings.unanswered, "bad"],
    [turn.unheard, strings.unheard, "bad"],
    [turn.unspoken, strings.unspoken, "bad"],
    [turn.unsupported_claim, strings.unsupported_claim, "warning"],
    [turn.is_partial, strings.unfinished, "warning"],
    [turn.drill, strings.drill, "warning"],
  ];
  return marks
    .filter(([holds]) => holds)
    .map(([, text, tone]) => make("span", { className: `tag ${tone}` }, text));
}

/** Hides the TTS steps after the answer's first clause, unless they did not succeed at once. */
function visibleSteps(steps: Step[]): Step[] {
  const useful = (stage: Stage) => steps.filter((step) => step.stage === stage && !step.wasted);
  const textAt = Math.min(
    ...useful("model").map((step) => step.started + (step.first ?? Infinity)),
  );
  // A clause that began before the model's first text is a filler.
  const first = useful("tts").find((step) => step.started >= textAt) ?? useful("tts")[0];
  const isRoutine = (step: Step) => step.why === "first choice" && step.outcome === "ok";
  const isLaterClause = (step: Step) => step.stage === "tts" && step.started > first!.started;
  const isNotable = (step: Step) => !isRoutine(step) && step.outcome !== "skipped";
  return steps.filter((step) => !first || !isLaterClause(step) || isNotable(step)).slice(0, 24);
}

function tagsOf(step: Step, all: Step[]): [text: string, tone: string][] {
  const attempts = all.filter((other) => other.stage === step.stage && other.outcome !== "skipped");
  const hasOutput = (other: Step) => other.first !== null && !other.wasted;
  const prior = attempts.slice(0, attempts.indexOf(step)).findLast(hasOutput);
  const tags: [string, string][] = [];
  if (step.why.startsWith("hedge")) tags.push([strings.hedge, "warning"]);
  if (step.why === "retry") tags.push([strings.retry, "warning"]);
  if (step.why === "reminder") tags.push([strings.reminder, "warning"]);
  if (hasOutput(step) && prior && !hasFinished(prior)) tags.push([strings.handover, "warning"]);
  const anyNotOk = attempts.some((other) => other.outcome !== "ok");
  const outcome = step.outcome === "ok" && anyNotOk && !step.wasted ? "won" : step.outcome;
  return [...tags, [strings[outcome as keyof typeof strings] ?? outcome, toneOf(step)]];
}

/** Whether the request ran to its end. Its reply may have needed a correction. */
function hasFinished({ outcome, error, wasted }: Step): boolean {
  return outcome === "ok" || (CORRECTED.test(outcome) && !error && !wasted);
}

function toneOf({ outcome, error }: Step): string {
  if (outcome === "skipped") return "";
  return outcome === "ok" ? "good" : error || ["error", "loop"].includes(outcome) ? "bad" : "";
}

function row(step: Step, tags: [string, string][], span: number): HTMLElement {
  const bar = make("span", { className: `bar ${toneOf(step)}` });
  const start = Math.max(0, step.started);
  bar.style.left = percentOf(start, span);
  bar.style.width = percentOf(Math.max(0, step.started + step.duration - start), span);
  bar.style.setProperty("--waiting", percentOf(step.first ?? step.duration, step.duration || 1));
  const note = step.error ?? (step.outcome === "skipped" ? step.why : step.detail);
  return make(
    "li",
    { className: step.stage, title: step.why },
    make("span", { className: "kind" }, stageNames[step.stage]),
    make("code", {}, step.name),
    ...tags.map(([text, tone]) => make("span", { className: `tag ${tone}` }, text)),
    make("time", {}, seconds(step.first ?? step.duration)),
    make("span", { className: "track" }, bar),
    note && make("small", {}, step.stage === "tool" ? note : inPageLanguage(note)),
  );
}

function totals(turn: Turn): string[] {
  const models = turn.steps.filter((step) => step.stage === "model" && step.outcome !== "skipped");
  const finished = models.filter(hasFinished);
  const wasted = models.filter((step) => step.wasted);
  const tokens = (["input_tokens", "output_tokens"] as const).map(
    (key) => sum(finished, key) ?? "–",
  );
  const useful = models.filter((step) => !step.wasted);
  return [
    turn.first_audio !== null && `${strings.firstAudio} ${seconds(turn.first_audio)}`,
    finished.length > 0 && `${strings.tokens} ${tokens.join(" / ")}`,
    useful.length > 0 && `${strings.cost} ${costOf(useful)}`,
    wasted.length > 0 && `${strings.wasted} ${costOf(wasted)}`,
    turn.interrupted && strings.interrupted,
    ...turn.passages,
  ].filter((text) => text !== false);
}

function costOf(steps: Step[]): string {
  const cost = sum(steps, "cost");
  return (cost !== null && steps.some((step) => step.is_estimate) ? "≈" : "") + dollars(cost);
}

function sum(steps: Step[], key: "cost" | "input_tokens" | "output_tokens"): number | null {
  const values = steps.map((step) => step[key]);
  return values.includes(null) ? null : values.reduce((total: number, each) => total + each!, 0);
}

function percentOf(part: number, whole: number): string {
  return `${(100 * part) / whole}%`;
}
