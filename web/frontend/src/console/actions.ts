/** Runs what a control asks for, once at a time. An error stays beside it until the next try. */

import { button, make } from "../shared/dom";
import { request, type PageError } from "../shared/http";
import { inPageLanguage } from "../shared/server-words";
import { strings } from "./strings";

export async function act(control: HTMLButtonElement, work: () => Promise<unknown>): Promise<void> {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true"; // `disabled` would take the focus away
  const row = control.closest("header, .actions")!;
  row.querySelector(".error")?.remove();
  try {
    await work();
  } catch (error) {
    row.append(errorNote(error));
  } finally {
    control.ariaDisabled = null;
  }
}

export function errorNote(error: unknown): HTMLElement {
  const message = inPageLanguage((error as PageError).message || strings.unreachable);
  return make("small", { className: "error", role: "alert" }, message);
}

/** A plain link would not carry the token. */
export async function download(path: string, name: string): Promise<void> {
  const href = URL.createObjectURL(await (await request("GET", path)).blob());
  make("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export function actionButton(text: string, work: () => Promise<unknown>, className = "") {
  const control: HTMLButtonElement = button(text, () => void act(control, work), className);
  return control;
}
