/** The page's language. It comes from the URL, or else the project, or else the browser. */

export type Language = "en" | "zh";

const settings = JSON.parse(document.getElementById("settings")?.textContent ?? "{}");
const requested = new URLSearchParams(location.search).get("lang") ?? settings.language;

export const language: Language = /^zh/i.test(requested ?? navigator.language) ? "zh" : "en";

/** Picks the string in the page's language from each [English, Chinese] pair. */
export function translated<Key extends string>(pairs: Record<Key, [string, string]>) {
  const entries = Object.entries<[string, string]>(pairs);
  const chosen = entries.map(([key, [en, zh]]) => [key, language === "zh" ? zh : en]);
  return Object.fromEntries(chosen) as Record<Key, string>;
}

/** Sets the text of each `data-words` element, and the ARIA label of each `data-label` one. */
export function translatePage(strings: Record<string, string>): void {
  document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
  for (const element of document.querySelectorAll<HTMLElement>("[data-words]")) {
    element.textContent = strings[element.dataset.words!]!;
  }
  for (const element of document.querySelectorAll<HTMLElement>("[data-label]")) {
    element.ariaLabel = strings[element.dataset.label!]!;
    if (element instanceof HTMLButtonElement) element.title = element.ariaLabel;
  }
}
