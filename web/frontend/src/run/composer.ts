/** Sends typed messages and pictures: to the room during a call, and otherwise to `/say`. */

import { byId } from "../shared/dom";
import { PageError } from "../shared/http";
import { say, type Answer } from "./api";
import { Caption } from "./captions";
import type { Connection } from "./connection";
import { dismiss, showNotice } from "./notices";
import { settings } from "./settings";
import { strings } from "./strings";

interface Picture {
  file: File;
  url: string;
}

const MAX_SIDE_PIXELS = 1568; // models shrink larger images, and a phone photo is over 5 MB

const form = byId<HTMLFormElement>("composer");
const input = byId<HTMLInputElement>("text");
const fileInput = byId<HTMLInputElement>("file");
const sendButton = byId<HTMLButtonElement>("send");
const preview = byId("attached");

export class Composer {
  private picture?: Picture;

  constructor(
    private readonly connection: Connection,
    private readonly onAnswer: (question: string, answer: Answer) => void,
  ) {
    sendButton.disabled = false;
    input.placeholder = strings.placeholder;
    byId("attach").onclick = () => fileInput.click();
    fileInput.onchange = () => void this.attach(fileInput.files?.[0]);
    input.onpaste = (event) => void this.attach(event.clipboardData?.files[0]);
    preview.querySelector("button")!.onclick = () => this.setPicture(undefined);
    form.onsubmit = (event) => {
      event.preventDefault();
      if (input.value.trim() || this.picture) void this.send(input.value.trim(), this.picture);
    };
  }

  private async attach(file: File | undefined): Promise<void> {
    if (!file) return;
    dismiss("message");
    try {
      this.setPicture(await downscale(file));
    } catch {
      showNotice("message", new PageError("bad_image"));
    }
    fileInput.value = "";
  }

  private setPicture(picture: Picture | undefined): void {
    this.picture = picture;
    preview.hidden = !picture;
    if (picture) preview.querySelector("img")!.src = picture.url;
    input.focus();
  }

  private async send(text: string, picture: Picture | undefined): Promise<void> {
    if ([...text].length > settings.limits.text) {
      return showNotice("message", new PageError("text_too_long"));
    }
    dismiss("message");
    input.value = "";
    this.setPicture(undefined);
    await this.deliver(new Caption({ speaker: "visitor", text }, picture?.url), picture);
  }

  private async deliver(question: Caption, picture: Picture | undefined): Promise<void> {
    const { text } = question.data;
    sendButton.disabled = true;
    try {
      await this.waitWhileConnecting();
      if (!this.connection.call) return await this.sendWithoutCall(text, picture);
      const resend = () => void this.deliver(question, picture);
      await this.connection.call.send(text, picture?.file, resend);
      if (!text) question.update({ text: strings.askAboutIt });
    } catch (error) {
      question.remove(); // the message returns to the text box, so it is not lost
      input.value ||= text;
      this.setPicture(this.picture ?? picture);
      showNotice("message", error, () => form.requestSubmit());
    } finally {
      sendButton.disabled = false;
    }
  }

  /** Waits until a call that is connecting has an agent or has failed. */
  private async waitWhileConnecting(): Promise<void> {
    while (document.body.dataset.state?.endsWith("connecting")) {
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
  }

  private async sendWithoutCall(text: string, picture: Picture | undefined): Promise<void> {
    const reply = new Caption({ speaker: "agent", text: "" });
    this.connection.showState("thinking");
    try {
      const answer = await say(text, picture?.url, (piece) => reply.append(piece));
      reply.update({ label: { model: answer.model, fallback: answer.fallback } });
      this.onAnswer(text, answer);
    } catch (error) {
      reply.remove();
      throw error;
    } finally {
      if (!this.connection.call) this.connection.showState("idle");
    }
  }
}

/** Scales a picture down to a JPEG. This also removes its metadata, such as the GPS position. */
async function downscale(file: File): Promise<Picture> {
  const image = await createImageBitmap(file);
  const scale = Math.min(1, MAX_SIDE_PIXELS / Math.max(image.width, image.height));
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
