/** Draws the list that shows each provider's health. */

import { make } from "./dom";
import { ago, seconds } from "./format";
import { translated } from "./language";
import { inPageLanguage } from "./server-words";
import { stageNames, type Stage } from "./timeline";

export interface Health {
  kind: Stage;
  speaks?: boolean;
  spec: string;
  state: "no_key" | "skipped" | "failed" | "unchecked" | "answered";
  answered_ago?: number | null;
  failed_ago?: number | null;
  voice?: string | null;
  illness: string | null;
  usual_seconds: number | null;
  in_flight?: number | null;
  drill?: string | null;
}

export type ChainName = Stage | "speech-to-speech";

const strings = translated({
  speechToSpeech: ["Speech-to-speech", "端到端语音"],
  chatModel: ["Chat model", "文本模型"],
  no_key: ["no key", "缺少密钥"],
  skipped: ["skipped", "已跳过"],
  failed: ["last request failed", "上次请求失败"],
  unchecked: ["not checked", "未检查"],
  answered: ["answered", "已应答"],
  drill: ["drill", "演练"],
  inFlight: ["in flight", "个请求进行中"],
  usually: ["usually", "通常"],
});

const TONES = { no_key: "bad", skipped: "bad", failed: "bad", unchecked: "", answered: "good" };
const FRESH_SECONDS = 600;

export function healthList(rows: Health[]): HTMLElement {
  const items = rows.map((row) => healthRow(row, chainLabel(chainOf(row), rows)));
  return make("ul", { className: "health" }, ...items);
}

export function chainOf({ kind, speaks }: Health): ChainName {
  return speaks ? "speech-to-speech" : kind;
}

/** Beside a speech-to-speech model, the plain "Model" would not say which is meant. */
export function chainLabel(chain: ChainName, rows: Health[]): string {
  if (chain === "speech-to-speech") return strings.speechToSpeech;
  const hasBoth = chain === "model" && rows.some((row) => row.speaks);
  return hasBoth ? strings.chatModel : stageNames[chain];
}

function healthRow(row: Health, label: string): HTMLElement {
  const { spec, illness, usual_seconds: usual, in_flight, drill } = row;
  const ages = { answered: row.answered_ago, failed: row.failed_ago };
  const age = ages[row.state as keyof typeof ages] ?? null;
  const isOldAnswer = row.state === "answered" && (age ?? 0) > FRESH_SECONDS;
  const tone = isOldAnswer ? "" : TONES[row.state];
  const state = age === null ? strings[row.state] : `${strings[row.state]} ${ago(age)}`;
  return make(
    "li",
    { className: row.state },
    make("span", { className: "kind" }, label),
    make("code", {}, row.voice ? `${spec} (${row.voice})` : spec),
    usual !== null && make("span", { className: "kind" }, `${strings.usually} ${seconds(usual)}`),
    Boolean(in_flight) && make("span", { className: "kind" }, `${in_flight} ${strings.inFlight}`),
    drill && make("span", { className: "tag warning" }, `${strings.drill}: ${drill}`),
    (illness || !drill) && make("span", { className: `tag ${tone}` }, state),
    illness && make("small", {}, inPageLanguage(illness)),
  );
}
