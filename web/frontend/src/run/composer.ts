/** Typed messages and pictures: into the room if there is one, and otherwise to `/say`. */

import { byId } from "../shared/dom";
import { Problem } from "../shared/http";
import { say, type Answer } from "./api";
import { Caption } from "./captions";
import type { Line } from "./line";
import { dismiss, explain } from "./notices";
import { settings } from "./settings";
import { words } from "./words";

interface Picture {
  file: File;
  url: string;
}

const LONGEST_SIDE = 1568; // models scale anything larger down, and a phone's photo is over 5 MB

const form = byId<HTMLFormElement>("composer");
const input = byId<HTMLInputElement>("text");
const chooser = byId<HTMLInputElement>("file");
const sendButton = byId<HTMLButtonElement>("send");
const preview = byId("attached");

export class Composer {
  private picture?: Picture;

  constructor(
    private readonly line: Line,
    private readonly answered: (question: string, answer: Answer) => void,
  ) {
    sendButton.disabled = false;
    input.placeholder = words.placeholder;
    byId("attach").onclick = () => chooser.click();
    chooser.onchange = () => void this.attach(chooser.files?.[0]);
    input.onpaste = (event) => void this.attach(event.clipboardData?.files[0]);
    preview.querySelector("button")!.onclick = () => this.hold(undefined);
    form.onsubmit = (event) => {
      event.preventDefault();
      if (input.value.trim() || this.picture) void this.send(input.value.trim(), this.picture);
    };
  }

  private async attach(file: File | undefined): Promise<void> {
    if (!file) return;
    dismiss("message");
    try {
      this.hold(await shrunk(file));
    } catch {
      explain("message", new Problem("bad_image"));
    }
    chooser.value = "";
  }

  private hold(picture: Picture | undefined): void {
    this.picture = picture;
    preview.hidden = !picture;
    if (picture) preview.querySelector("img")!.src = picture.url;
    input.focus();
  }

  private async send(text: string, picture: Picture | undefined): Promise<void> {
    if ([...text].length > settings.limits.text) {
      return explain("message", new Problem("text_too_long"));
    }
    dismiss("message");
    input.value = "";
    this.hold(undefined);
    await this.deliver(new Caption({ speaker: "visitor", text }, picture?.url), picture);
  }

  private async deliver(question: Caption, picture: Picture | undefined): Promise<void> {
    const { text } = question.line;
    sendButton.disabled = true;
    try {
      await this.untilSettled();
      if (!this.line.call) return await this.sayAlone(text, picture);
      await this.line.call.send(text, picture?.file, () => void this.deliver(question, picture));
      if (!text) question.update({ text: words.askAboutIt });
    } catch (error) {
      question.remove(); // it goes back into the box, so nothing is lost
      input.value ||= text;
      this.hold(this.picture ?? picture);
      explain("message", error, () => form.requestSubmit());
    } finally {
      sendButton.disabled = false;
    }
  }

  /** A call that is connecting soon either has an agent, or has failed. */
  private async untilSettled(): Promise<void> {
    while (document.body.dataset.state?.endsWith("connecting")) {
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
  }

  private async sayAlone(text: string, picture: Picture | undefined): Promise<void> {
    const reply = new Caption({ speaker: "agent", text: "" });
    this.line.show("thinking");
    try {
      const answer = await say(text, picture?.url, (piece) => reply.append(piece));
      reply.update({ label: { model: answer.model, fallback: answer.fallback } });
      this.answered(text, answer);
    } catch (error) {
      reply.remove();
      throw error;
    } finally {
      if (!this.line.call) this.line.show("idle");
    }
  }
}

/** Drawing it anew also drops its metadata, such as where it was taken. */
async function shrunk(file: File): Promise<Picture> {
  const image = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(image.width, image.height));
  const canvas = document.createElement("canvas");
  canvas.width = Math.ceil(image.width * scale);
  canvas.height = Math.ceil(image.height * scale);
  const context = canvas.getContext("2d")!;
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  const type = "image/jpeg";
  const blob = await new Promise<Blob | null>((resolve) => canvas.toBlob(resolve, type));
  return { file: new File([blob!], "picture.jpg", { type }), url: canvas.toDataURL(type) };
}
