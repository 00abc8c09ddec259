/** The conversation as a list. Whatever goes in stays text. */

import type { Label } from "./api";
import { words } from "./words";

const list = document.querySelector("#captions")!;
const agentName = document.querySelector("h1")!.textContent ?? "";

export class Caption {
  private readonly item = document.createElement("li");
  private readonly body = document.createElement("p");
  private readonly credit = document.createElement("small");

  constructor(speaker: "visitor" | "agent", text = "") {
    const name = document.createElement("b");
    name.textContent = speaker === "visitor" ? words.you : agentName;
    this.item.className = speaker;
    this.item.append(name, this.body, this.credit);
    list.append(this.item);
    this.replace(text);
  }

  replace(text: string): void {
    this.body.textContent = text;
    this.item.hidden = !text.trim();
    list.scrollTop = list.scrollHeight;
  }

  append(text: string): void {
    this.replace(this.body.textContent + text);
  }

  label({ model, fallback }: Label): void {
    this.credit.textContent = (model ?? words.noModel) + (fallback ? ` · ${words.fallback}` : "");
    this.credit.classList.toggle("degraded", fallback || !model);
    list.scrollTop = list.scrollHeight;
  }
}

// A message above the list, or a phone's keyboard, must not push the newest caption out of view.
new ResizeObserver(() => (list.scrollTop = list.scrollHeight)).observe(list);
