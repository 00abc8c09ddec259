/** Applies the project's accent colour. `pages/run.css` derives the other colours from it. */

import { textColourOn } from "../shared/colour";

export function applyAccent(accent: string): void {
  const root = document.documentElement;
  root.style.setProperty("--brand", accent);
  root.style.setProperty("--on-brand", textColourOn(accent));
  root.classList.add("branded");
}
