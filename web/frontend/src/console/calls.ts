/** A call as a line of the list, and in full. */

import { button, make } from "../shared/dom";
import { request } from "../shared/http";
import { timeline, type Turn } from "../shared/timeline";
import { moment } from "./plots";
import { words } from "./words";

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

export const pathOf = (id: string) => `/api/calls/${encodeURIComponent(id)}`;

export function callLine(call: CallRow, isChosen: boolean): HTMLElement {
  const tag = (text: string, tone = "") => make("span", { className: `tag ${tone}` }, text);
  const unit = call.turn_count === 1 ? words.turn : words.turns;
  const link = make(
    "a",
    { href: `#${encodeURIComponent(call.id)}`, ariaCurrent: String(isChosen) },
    make("time", {}, moment(call.began)),
    make("code", {}, `/run/${call.project}`),
    call.live > 0 && tag(words.live, "good"),
    call.kind === "typed" && tag(words.typed),
    call.fallbacks > 0 && tag(`${call.fallbacks} ${words.onBackup}`, "warning"),
    make("span", { className: "kind" }, `${call.turn_count} ${unit}`),
  );
  return make("li", {}, link);
}

/** Drawn apart from the turns, so that a new turn does not wipe what is being typed. */
export function callHeading(call: Call, act: (action: Promise<unknown>) => void): HTMLElement {
  const input = make("input", { placeholder: words.toSay, ariaLabel: words.toSay, required: true });
  const onsubmit = (event: Event) => {
    event.preventDefault();
    const spoken = request("POST", `${pathOf(call.id)}/speak`, { text: input.value });
    act(spoken.then(() => (input.value = "")));
  };
  const remove = () => {
    if (confirm(words.sure))
      act(request("DELETE", pathOf(call.id)).then(() => (location.hash = "")));
  };
  return make(
    "header",
    {},
    make("p", {}, make("code", {}, call.id), make("small", { className: "kind" }, call.ending)),
    call.live
      ? make("form", { className: "secret", onsubmit }, input, make("button", {}, words.say))
      : button(words.delete, remove),
  );
}

export function callTurns(call: Call): HTMLElement {
  return make("div", { className: "turns" }, ...call.turns.map(timeline));
}
