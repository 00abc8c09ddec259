/** Draws a conversation as a row of the list. A conversation is all the calls of one visit. */

import { make } from "../shared/dom";
import { dateTime, dollars, minutes } from "../shared/format";
import { linkTo } from "./address";
import { strings } from "./strings";

export const FAILURES = ["failed", "lost", "unheard", "unspoken"] as const;
export const WARNINGS = ["unsupported_claim", "fallback", "slow", "drill"] as const;

export interface CallRow {
  id: string;
  kind: "room" | "typed";
  began: number;
  ending: string | null;
  live: number;
  handover: "waiting" | "joined" | "returned" | "unanswered" | null;
  handover_reason: string;
  visitor: string | null;
  summary: string | null;
}

export interface Conversation<Call = CallRow> {
  id: string;
  project: string;
  began: number;
  seen: number;
  seconds: number;
  turn_count: number;
  cost: number;
  has_unpriced: boolean;
  is_estimate: boolean;
  outcomes: Record<(typeof FAILURES | typeof WARNINGS)[number], number>;
  calls: Call[];
  snippet?: { text: string; is_match: boolean }[] | null;
}

export const tag = (text: string, tone = "") => make("span", { className: `tag ${tone}` }, text);

export function handoverTag({ handover, ending }: CallRow): HTMLElement | false {
  if (handover === "waiting" && !ending) return tag(strings.waiting, "warning");
  if (handover === "waiting" || handover === "unanswered")
    return tag(strings.unanswered, "warning");
  return (
    handover !== null && tag(handover === "joined" && !ending ? strings.joined : strings.handover)
  );
}

/** Its turns, its length and its cost. */
export function totalsOf(conversation: Conversation): string {
  const { turn_count, seconds, cost, has_unpriced, is_estimate } = conversation;
  const known = has_unpriced ? cost || null : cost;
  const price = `${is_estimate ? "≈" : ""}${dollars(known)}${known && has_unpriced ? "+" : ""}`;
  const turns = `${turn_count} ${turn_count === 1 ? strings.turn : strings.turns}`;
  return [turns, minutes(seconds), price].join(" · ");
}

/** Live conversations come first, by their start, or each heartbeat would change their order. */
export function inSteadyOrder(rows: Conversation[]): Conversation[] {
  const isLive = (row: Conversation) => row.calls.some((call) => call.live);
  const live = rows.filter(isLive).sort((a, b) => b.began - a.began);
  return [...live, ...rows.filter((row) => !isLive(row))];
}

export function conversationRow(conversation: Conversation, selected: string): HTMLElement {
  const { calls, outcomes } = conversation;
  const counted = (names: readonly (keyof typeof outcomes)[], tone: string) =>
    names.map((name) => outcomes[name] > 0 && tag(`${outcomes[name]} ${strings[name]}`, tone));
  const handedOver = calls.findLast((call) => call.handover);
  const isSelected = calls.some((call) => call.id === selected);
  const link = make(
    "a",
    { href: linkTo(conversation.id), ariaCurrent: String(isSelected) },
    make("time", {}, dateTime(conversation.seen)),
    make("code", {}, `/run/${conversation.project}`),
    calls.some((call) => call.live) && tag(strings.live, "good"),
    calls.every((call) => call.kind === "typed") && tag(strings.typed),
    handedOver && handoverTag(handedOver),
    ...counted(FAILURES, "bad"),
    ...counted(WARNINGS, "warning"),
    make("span", { className: "kind totals" }, totalsOf(conversation)),
    preview(conversation),
  );
  return make("li", {}, link);
}

/** What a search found in it, or else its summary. */
function preview({ snippet, calls }: Conversation): HTMLElement | false {
  const found = snippet?.map(({ text, is_match }) => (is_match ? make("mark", {}, text) : text));
  if (found?.length) return make("p", { className: "snippet" }, ...found);
  const summary = calls.findLast((call) => call.summary)?.summary;
  return Boolean(summary) && make("p", { className: "summary" }, summary);
}
