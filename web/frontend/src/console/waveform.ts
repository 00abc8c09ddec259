/** Draws both sides of a recording, with the call's turns, waits and failovers on its clock. */

import { make } from "../shared/dom";
import { minutes, seconds } from "../shared/format";
import { stageNames } from "../shared/timeline";
import { isFailover, startOf, type Call } from "./call";
import { svg } from "./drawing";
import { strings } from "./strings";

export interface Peaks {
  seconds: number;
  visitor: number[];
  agent: number[];
}

type Mark = [kind: string, at: number, length: number, title: string];

const BARS = 240;
const LANE = 100;

export function waveform(peaks: Peaks): SVGElement {
  const box = { viewBox: `0 0 ${BARS} ${2 * LANE}`, preserveAspectRatio: "none" };
  const drawing = svg("svg", box);
  drawing.append(
    svg("path", { class: "visitor", d: bars(peaks.visitor, 0.5 * LANE) }),
    svg("path", { class: "agent", d: bars(peaks.agent, 1.5 * LANE) }),
  );
  return drawing;
}

/** The square root keeps a quiet speaker visible. */
function bars(peaks: number[], middle: number): string {
  const edge = (bar: number) => Math.floor((bar * peaks.length) / BARS);
  return Array.from({ length: BARS }, (_, bar) => {
    const peak = Math.max(peaks[edge(bar)] ?? 0, ...peaks.slice(edge(bar), edge(bar + 1)));
    const half = Math.max(1, 0.45 * LANE * Math.sqrt(peak / 255));
    return `M${bar + 0.5} ${middle - half}v${2 * half}`;
  }).join("");
}

/** `length` is the seconds that the whole width stands for. */
export function marks(call: Call, length: number): HTMLElement[] {
  return marksOf(call).map(([kind, at, lasts, title]) => {
    const offset = Math.max(0, at - call.audio_began!);
    const mark = make("span", { className: kind, title: `${minutes(offset)} ${title}` });
    mark.style.left = `${(100 * offset) / length}%`;
    mark.style.width = `${(100 * lasts) / length}%`;
    return mark;
  });
}

function marksOf({ turns, handovers }: Call): Mark[] {
  const all: Mark[] = [];
  handovers.forEach(({ at, state }, place) => {
    const until = handovers[place + 1]?.at ?? at + 24 * 3600;
    if (state === "joined") all.push(["person", at, until - at, strings.joinedSince]);
  });
  for (const turn of turns) {
    const { at, first_audio: wait } = turn;
    all.push(["said", startOf(turn), turn.speech_seconds ?? 0, turn.heard ?? turn.reply ?? ""]);
    if (wait !== null) all.push(["wait", at, wait, `${strings.wait} ${seconds(wait)}`]);
    for (const { stage, name, started } of turn.steps.filter(isFailover)) {
      all.push(["failover", at + started, 0, `${strings.failover}: ${stageNames[stage]} ${name}`]);
    }
  }
  return all;
}
