/** Draws a call as a list item, and in detail. */

import { button, make } from "../shared/dom";
import { dateTime } from "../shared/format";
import { request } from "../shared/http";
import { timeline, type Turn } from "../shared/timeline";
import { takeOver } from "./handover";
import { strings } from "./strings";

export interface CallRow {
  id: string;
  project: string;
  kind: "room" | "typed";
  began: number;
  ending: string | null;
  live: number;
  turn_count: number;
  fallbacks: number;
  handover: "waiting" | "joined" | "returned" | "unanswered" | null;
  handover_reason: string;
}

export interface Call extends CallRow {
  context: object;
  turns: Turn[];
}

export const callPath = (id: string) => `/api/calls/${encodeURIComponent(id)}`;

const tag = (text: string, tone = "") => make("span", { className: `tag ${tone}` }, text);

export const needsPerson = ({ handover, ending }: CallRow) => handover === "waiting" && !ending;

function handoverTag(call: CallRow): HTMLElement | false {
  const { handover, ending } = call;
  if (needsPerson(call)) return tag(strings.waiting, "warning");
  if (handover === "waiting" || handover === "unanswered")
    return tag(strings.unanswered, "warning");
  return (
    handover !== null && tag(handover === "joined" && !ending ? strings.joined : strings.handedOver)
  );
}

export function callListItem(call: CallRow, isSelected: boolean): HTMLElement {
  const unit = call.turn_count === 1 ? strings.turn : strings.turns;
  const link = make(
    "a",
    { href: `#${encodeURIComponent(call.id)}`, ariaCurrent: String(isSelected) },
    make("time", {}, dateTime(call.began)),
    make("code", {}, `/run/${call.project}`),
    call.live > 0 && tag(strings.live, "good"),
    call.kind === "typed" && tag(strings.typed),
    handoverTag(call),
    call.fallbacks > 0 && tag(`${call.fallbacks} ${strings.onBackup}`, "warning"),
    make("span", { className: "kind" }, `${call.turn_count} ${unit}`),
  );
  return make("li", {}, link);
}

/** Drawn separately from the turns, so that a new turn does not erase what the operator types. */
export function callHeading(call: Call, run: (action: Promise<unknown>) => void): HTMLElement {
  const { toSay } = strings;
  const input = make("input", { placeholder: toSay, ariaLabel: toSay, required: true });
  const onsubmit = (event: Event) => {
    event.preventDefault();
    const spoken = request("POST", `${callPath(call.id)}/speak`, { text: input.value });
    run(spoken.then(() => (input.value = "")));
  };
  const remove = () => {
    if (confirm(strings.sure))
      run(request("DELETE", callPath(call.id)).then(() => (location.hash = "")));
  };
  return make(
    "header",
    {},
    make("p", {}, make("code", {}, call.id), make("small", { className: "kind" }, call.ending)),
    call.live > 0 && button(strings.takeOver, () => run(takeOver(callPath(call.id))), "primary"),
    call.live
      ? make("form", { className: "secret", onsubmit }, input, make("button", {}, strings.say))
      : button(strings.delete, remove),
  );
}

export function callTurns(call: Call): HTMLElement {
  const context = Object.entries(call.context).map(
    ([key, value]) => `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return make(
    "div",
    { className: "turns" },
    context.length > 0 && make("p", { className: "kind" }, context.join(" · ")),
    call.handover && make("p", {}, handoverTag(call), ` ${call.handover_reason}`),
    ...call.turns.map(timeline),
  );
}
