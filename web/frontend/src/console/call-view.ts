/** One call of the selected conversation: its facts, its recording, and its turns in order. */

import { make } from "../shared/dom";
import { dateTime, minutes, timeOfDay } from "../shared/format";
import { inPageLanguage } from "../shared/server-words";
import { timeline } from "../shared/timeline";
import { startOf, type Call, type Handover, type StoredTurn } from "./call";
import { handoverTag, tag } from "./conversation-list";
import { arrange, drawIfChanged } from "./drawing";
import { fieldAddress, valueText } from "./fields";
import { Player } from "./player";
import { fill, strings } from "./strings";
import { whyItWaited } from "./wait-reason";

const LEAD_SECONDS = 0.3; // so that the first syllable is heard whole

interface Entry {
  key: string;
  at: number;
  data: unknown;
  draw(): HTMLElement;
}

/** It outlives each refresh, so that the recording plays on and selected text stays selected. */
export class CallView {
  readonly element = make("section", { className: "turns" });
  private readonly facts = make("div", { className: "turns" });
  private boxes = new Map<string, { at: number; box: HTMLElement }>();
  private player?: Player;

  update(call: Call): void {
    if (call.audio_began === null) this.close();
    else (this.player ??= new Player(call, (at) => this.markPlaying(at))).update(call);
    drawIfChanged(this.facts, [{ ...call, seen: 0, turns: 0 }, location.search], () => facts(call));
    const boxes = this.entriesOf(call).map(({ key, at, data, draw }) => {
      const box = this.boxes.get(key)?.box ?? make("div", { className: "entry" });
      drawIfChanged(box, [data, call.audio_began], () => [draw()]);
      return [key, { at, box }] as const;
    });
    this.boxes = new Map(boxes);
    const top = this.player ? [this.facts, this.player.element] : [this.facts];
    arrange(this.element, [...top, ...boxes.map(([, { box }]) => box)]);
  }

  close(): void {
    this.player?.close();
    this.player = undefined;
  }

  private entriesOf({ turns, handovers, audio_began }: Call): Entry[] {
    return [
      ...handovers.map((change) => ({
        key: `${change.at} ${change.state}`,
        at: Math.min(change.at, replyTo(change, turns)?.at ?? Infinity),
        data: change,
        draw: () => this.timed(handoverMark(change), change.at, audio_began),
      })),
      ...turns.map((turn) => ({
        key: turn.id,
        at: startOf(turn),
        data: turn,
        draw: () => this.timed(turnCard(turn), startOf(turn), audio_began),
      })),
    ].sort((a, b) => a.at - b.at);
  }

  /** Adds the time to a turn or a mark. With a recording, a click on it then plays from there. */
  private timed(card: HTMLElement, at: number, audioBegan: number | null): HTMLElement {
    const when = make("div", { className: "when kind" }, make("time", {}, timeOfDay(at)));
    card.prepend(when);
    if (audioBegan === null) return card;
    const offset = Math.max(0, at - audioBegan);
    const ariaLabel = fill(strings.playFrom, { time: minutes(offset) });
    when.append(make("button", { type: "button", ariaLabel }, minutes(offset)));
    card.classList.add("playable");
    card.onclick = ({ target }) => {
      const isSelecting = !(target instanceof HTMLButtonElement) && String(getSelection());
      if (!isSelecting) void this.player?.play(offset - LEAD_SECONDS);
    };
    return card;
  }

  private markPlaying(now: number): void {
    const all = [...this.boxes.values()];
    const playing = all.findLast(({ at }) => at - 2 * LEAD_SECONDS < now);
    for (const each of all) each.box.classList.toggle("playing", each === playing);
  }
}

/** Rows of a name and its value. */
export function factList(rows: [name: string, value: Node | string][]): HTMLElement | false {
  const cells = rows.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]);
  return rows.length > 0 && make("dl", {}, ...cells);
}

function facts(call: Call): (HTMLElement | false)[] {
  const { began, id, ending, kind, summary, extracted, handover, handovers } = call;
  const title = [dateTime(began), id, ending && inPageLanguage(ending)].filter(Boolean).join(" · ");
  const fields = Object.entries(extracted ?? {}).map(([name, value]): [string, Node] => [
    name,
    make("a", { href: fieldAddress(name, value) }, valueText(value)),
  ]);
  // A call that an earlier release stored has only its last reason.
  const reason = !handovers.length && ` ${inPageLanguage(call.handover_reason)}`;
  const isStuck = kind === "typed" && handover === "waiting" && !ending;
  return [
    make("h3", { className: "kind" }, `${title} `, kind === "typed" && tag(strings.typed)),
    factList(summary ? [[strings.summary, summary], ...fields] : fields),
    handover !== null && make("p", {}, handoverTag(call), reason),
    isStuck && make("p", { className: "kind" }, strings.cannotJoin),
  ];
}

function turnCard(turn: StoredTurn): HTMLElement {
  const [card, why] = [timeline(turn), whyItWaited(turn)];
  if (why) card.querySelector(".steps, footer")!.before(make("p", { className: "why kind" }, why));
  return card;
}

/** What the agent said on getting the call back. It begins before that change has been stored. */
function replyTo({ state, at }: Handover, turns: StoredTurn[]): StoredTurn | undefined {
  if (state !== "returned" && state !== "unanswered") return undefined;
  return turns.findLast((turn) => turn.source === "agent" && at - 1 < turn.at && turn.at < at);
}

function handoverMark({ state, reason }: Handover): HTMLElement {
  const what = make("b", {}, strings[`${state}Since`]);
  const text = make("p", {}, what, reason && ` · ${inPageLanguage(reason)}`);
  return make("div", { className: `handover ${state}` }, text);
}
