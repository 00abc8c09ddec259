/** Runs what a control asks for, once at a time. An error stays beside it until the next try. */

import { button, make } from "../shared/dom";
import type { PageError } from "../shared/http";
import { strings } from "./strings";

export async function act(control: HTMLButtonElement, work: () => Promise<unknown>): Promise<void> {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true"; // `disabled` would take the focus away
  const row = control.closest("header")!;
  row.querySelector(".error")?.remove();
  try {
    await work();
  } catch (error) {
    const message = (error as PageError).message || strings.unreachable;
    row.append(make("small", { className: "error", role: "alert" }, message));
  } finally {
    control.ariaDisabled = null;
  }
}

export function actionButton(text: string, work: () => Promise<unknown>, className = "") {
  const control: HTMLButtonElement = button(text, () => void act(control, work), className);
  return control;
}
