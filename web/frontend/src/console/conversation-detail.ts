/** Draws the selected conversation: its controls, and each call's turns. */

import { make } from "../shared/dom";
import { dateTime } from "../shared/format";
import { request } from "../shared/http";
import { timeline, type Turn } from "../shared/timeline";
import { act, actionButton } from "./actions";
import { handoverTag, tag, totalsOf, type CallRow, type Conversation } from "./conversation-list";
import { takeOver } from "./handover";
import { strings } from "./strings";

interface Call extends CallRow {
  context: object;
  turns: Turn[];
}

export type WholeConversation = Conversation<Call>;

const callPath = (id: string) => `/api/calls/${encodeURIComponent(id)}`;

/** Drawn apart from the turns, so that a new turn does not erase what the operator types. */
export function controls(id: string, liveCall: string | undefined): HTMLElement {
  const remove = async () => {
    if (!confirm(strings.sure)) return;
    await request("DELETE", callPath(id));
    location.hash = "";
  };
  return make(
    "header",
    {},
    make("code", {}, id),
    liveCall && actionButton(strings.takeOver, () => takeOver(callPath(liveCall)), "primary"),
    liveCall ? sayForm(liveCall) : actionButton(strings.delete, remove),
  );
}

function sayForm(call: string): HTMLElement {
  const { toSay } = strings;
  const input = make("input", { placeholder: toSay, ariaLabel: toSay, required: true });
  const submit = make("button", {}, strings.say);
  const onsubmit = (event: Event) => {
    event.preventDefault();
    void act(submit, async () => {
      await request("POST", `${callPath(call)}/speak`, { text: input.value });
      input.value = "";
    });
  };
  return make("form", { className: "secret", onsubmit }, input, submit);
}

export function summary(conversation: WholeConversation): HTMLElement {
  const context = Object.entries(conversation.calls[0]?.context ?? {}).map(
    ([key, value]) => `${key}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return make("p", { className: "kind" }, [totalsOf(conversation), ...context].join(" · "));
}

export function callTurns(call: Call): HTMLElement {
  const facts = [dateTime(call.began), call.id, call.ending].filter(Boolean).join(" · ");
  return make(
    "section",
    { className: "turns" },
    make("h3", { className: "kind" }, `${facts} `, call.kind === "typed" && tag(strings.typed)),
    call.handover && make("p", {}, handoverTag(call), ` ${call.handover_reason}`),
    ...call.turns.map(timeline),
  );
}
