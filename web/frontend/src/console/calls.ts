/** Draws a call as a list item, and in detail. */

import { button, make } from "../shared/dom";
import { dateTime } from "../shared/format";
import { request } from "../shared/http";
import { timeline, type Turn } from "../shared/timeline";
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
}

export interface Call extends CallRow {
  turns: Turn[];
}

export const callPath = (id: string) => `/api/calls/${encodeURIComponent(id)}`;

export function callListItem(call: CallRow, isSelected: boolean): HTMLElement {
  const tag = (text: string, tone = "") => make("span", { className: `tag ${tone}` }, text);
  const unit = call.turn_count === 1 ? strings.turn : strings.turns;
  const link = make(
    "a",
    { href: `#${encodeURIComponent(call.id)}`, ariaCurrent: String(isSelected) },
    make("time", {}, dateTime(call.began)),
    make("code", {}, `/run/${call.project}`),
    call.live > 0 && tag(strings.live, "good"),
    call.kind === "typed" && tag(strings.typed),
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
    call.live
      ? make("form", { className: "secret", onsubmit }, input, make("button", {}, strings.say))
      : button(strings.delete, remove),
  );
}

export function callTurns(call: Call): HTMLElement {
  return make("div", { className: "turns" }, ...call.turns.map(timeline));
}
