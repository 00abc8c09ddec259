/** The list of captions. It is saved in session storage and restored after a reload. */

import { byId, make } from "../shared/dom";
import { readStored, writeStored } from "../shared/session-storage";
import type { ModelLabel } from "./api";
import { settings } from "./settings";
import { strings } from "./strings";

interface CaptionData {
  speaker: "visitor" | "agent";
  text: string;
  label?: ModelLabel;
  interrupted?: boolean;
}

const CAPTIONS_KEY = `${settings.project}.captions`;
const MAX_CAPTIONS = 300;

const list = byId("captions");
const captions: Caption[] = [];
let autoScroll = true;

export class Caption {
  private readonly item = make("li");
  private readonly body = make("p");
  private readonly footnote = make("small");

  constructor(
    readonly data: CaptionData,
    picture?: string,
  ) {
    const name = data.speaker === "visitor" ? strings.you : document.title;
    this.item.append(make("b", { className: "unseen" }, name), this.body, this.footnote);
    if (picture)
      this.body.before(make("img", { src: picture, alt: strings.picture, onload: scroll }));
    list.append(this.item);
    if (captions.push(this) > MAX_CAPTIONS) captions[0]!.remove();
    autoScroll ||= data.speaker === "visitor";
    this.update({});
  }

  static latest(speaker: CaptionData["speaker"]): Caption | undefined {
    return captions.findLast(({ data }) => data.speaker === speaker && data.text.trim());
  }

  append(text: string): void {
    this.update({ text: this.data.text + text });
  }

  update(changes: Partial<CaptionData>): void {
    const { speaker, text, label, interrupted } = Object.assign(this.data, changes);
    this.item.className = speaker;
    this.item.classList.toggle("interrupted", Boolean(interrupted));
    this.item.hidden = !text.trim() && !this.item.querySelector("img");
    this.body.textContent = text;
    this.footnote.textContent = [
      label && (label.model ?? strings.noModel),
      label?.fallback && strings.fallback,
      interrupted && strings.interrupted,
    ]
      .filter(Boolean)
      .join(" · ");
    this.footnote.classList.toggle("degraded", Boolean(label && (label.fallback || !label.model)));
    scroll();
  }

  removeWithReply(): void {
    const next = captions[captions.indexOf(this) + 1];
    if (captions.includes(this) && next?.data.speaker === "agent") next.remove();
    this.remove();
  }

  remove(): void {
    this.item.remove();
    if (captions.includes(this)) captions.splice(captions.indexOf(this), 1);
  }
}

function scroll(): void {
  if (autoScroll) list.scrollTop = list.scrollHeight;
}

// Automatic scrolling stops when the visitor scrolls up, and resumes at the end of the list.
let lastTop = 0;
list.addEventListener("scroll", () => {
  const isAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  autoScroll = isAtEnd || (autoScroll && list.scrollTop >= lastTop);
  lastTop = list.scrollTop;
});
// A notice, or a phone's keyboard, must not push the newest caption out of view.
new ResizeObserver(scroll).observe(list);

for (const data of readStored<CaptionData[]>(CAPTIONS_KEY) ?? []) new Caption(data);
addEventListener("pagehide", () => {
  const saved = captions.map(({ data }) => data);
  writeStored(CAPTIONS_KEY, saved);
});
