/** Draws the list that shows each provider's health. */

import { make } from "./dom";
import { seconds } from "./format";
import { translated } from "./language";
import { stageNames, type Stage } from "./timeline";

export interface Health {
  kind: Stage;
  spec: string;
  illness: string | null;
  usual_seconds: number | null;
  in_flight?: number | null;
  drill?: string | null;
}

const strings = translated({
  well: ["well", "正常"],
  ill: ["skipped", "已跳过"],
  drill: ["drill", "演练"],
  inFlight: ["in flight", "个请求进行中"],
  usually: ["usually", "通常"],
});

export function healthList(rows: Health[]): HTMLElement {
  return make("ul", { className: "health" }, ...rows.map(healthRow));
}

function healthRow(row: Health): HTMLElement {
  const { kind, spec, illness, usual_seconds: usual, in_flight, drill } = row;
  const state = illness ? "ill" : "well";
  return make(
    "li",
    { className: state },
    make("span", { className: "kind" }, stageNames[kind]),
    make("code", {}, spec),
    usual !== null && make("span", { className: "kind" }, `${strings.usually} ${seconds(usual)}`),
    Boolean(in_flight) && make("span", { className: "kind" }, `${in_flight} ${strings.inFlight}`),
    drill && make("span", { className: "tag warning" }, `${strings.drill}: ${drill}`),
    (illness || !drill) &&
      make("span", { className: `tag ${illness ? "bad" : "good"}` }, strings[state]),
    illness && make("small", {}, illness),
  );
}
