/** The conversation as a list, which a reload brings back. */

import { byId, make } from "../shared/dom";
import { recall, remember } from "../shared/memory";
import type { Label } from "./api";
import { settings } from "./settings";
import { words } from "./words";

interface Line {
  speaker: "visitor" | "agent";
  text: string;
  label?: Label;
  interrupted?: boolean;
}

const MEMORY = `${settings.project}.captions`;
const MOST_CAPTIONS = 300;

const list = byId("captions");
const captions: Caption[] = [];
let followsNewest = true;

export class Caption {
  private readonly item = make("li");
  private readonly body = make("p");
  private readonly credit = make("small");

  constructor(
    readonly line: Line,
    picture?: string,
  ) {
    const name = line.speaker === "visitor" ? words.you : document.title;
    this.item.append(make("b", { className: "unseen" }, name), this.body, this.credit);
    if (picture)
      this.body.before(make("img", { src: picture, alt: words.picture, onload: scroll }));
    list.append(this.item);
    if (captions.push(this) > MOST_CAPTIONS) captions[0]!.remove();
    followsNewest ||= line.speaker === "visitor";
    this.update({});
  }

  static latest(speaker: Line["speaker"]): Caption | undefined {
    return captions.findLast(({ line }) => line.speaker === speaker && line.text.trim());
  }

  append(text: string): void {
    this.update({ text: this.line.text + text });
  }

  update(changes: Partial<Line>): void {
    const { speaker, text, label, interrupted } = Object.assign(this.line, changes);
    this.item.className = speaker;
    this.item.classList.toggle("interrupted", Boolean(interrupted));
    this.item.hidden = !text.trim() && !this.item.querySelector("img");
    this.body.textContent = text;
    this.credit.textContent = [
      label && (label.model ?? words.noModel),
      label?.fallback && words.fallback,
      interrupted && words.interrupted,
    ]
      .filter(Boolean)
      .join(" · ");
    this.credit.classList.toggle("degraded", Boolean(label && (label.fallback || !label.model)));
    scroll();
  }

  removeWithReply(): void {
    const next = captions[captions.indexOf(this) + 1];
    if (captions.includes(this) && next?.line.speaker === "agent") next.remove();
    this.remove();
  }

  remove(): void {
    this.item.remove();
    if (captions.includes(this)) captions.splice(captions.indexOf(this), 1);
  }
}

function scroll(): void {
  if (followsNewest) list.scrollTop = list.scrollHeight;
}

// A visitor who has scrolled up to read is left there.
let lastTop = 0;
list.addEventListener("scroll", () => {
  const isAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  followsNewest = isAtEnd || (followsNewest && list.scrollTop >= lastTop);
  lastTop = list.scrollTop;
});
// A notice, or a phone's keyboard, must not push the newest caption out of view.
new ResizeObserver(scroll).observe(list);

for (const line of recall<Line[]>(MEMORY) ?? []) new Caption(line);
addEventListener("pagehide", () =>
  remember(
    MEMORY,
    captions.map(({ line }) => line),
  ),
);
