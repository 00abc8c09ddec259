/** The page's language: the address's, or else the project's, or else the browser's. */

export type Language = "en" | "zh";

const settings = JSON.parse(document.getElementById("settings")?.textContent ?? "{}");
const wanted = new URLSearchParams(location.search).get("lang") ?? settings.language;

export const language: Language = /^zh/i.test(wanted ?? navigator.language) ? "zh" : "en";

/** Of each pair, in English and in Chinese, the one for this page. */
export function translated<Key extends string>(pairs: Record<Key, [string, string]>) {
  const entries = Object.entries<[string, string]>(pairs);
  const chosen = entries.map(([key, [en, zh]]) => [key, language === "zh" ? zh : en]);
  return Object.fromEntries(chosen) as Record<Key, string>;
}

/** Fills in the text of each `data-words` element, and the name of each `data-label` one. */
export function translatePage(words: Record<string, string>): void {
  document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
  for (const element of document.querySelectorAll<HTMLElement>("[data-words]")) {
    element.textContent = words[element.dataset.words!]!;
  }
  for (const element of document.querySelectorAll<HTMLElement>("[data-label]")) {
    element.ariaLabel = words[element.dataset.label!]!;
    if (element instanceof HTMLButtonElement) element.title = element.ariaLabel;
  }
}
