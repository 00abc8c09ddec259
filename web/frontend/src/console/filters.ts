/** The form that narrows the list of conversations. */

import { byId } from "../shared/dom";
import { currentView, FILTERS, goTo, listAddress } from "./address";
import { FAILURES, WARNINGS } from "./conversation-list";
import { strings } from "./strings";

const OUTCOMES = [...FAILURES, ...WARNINGS, "handover", "live", "wasted"] as const;

const form = byId<HTMLFormElement>("filters");
const field = <T = HTMLInputElement>(name: string) => form.elements.namedItem(name) as T;
const isTime = (name: string) => field(name).type === "datetime-local";

export function setUpFilters(): void {
  field("words").placeholder = strings.search;
  field<HTMLSelectElement>("outcome").append(
    new Option(strings.anyOutcome, ""),
    ...OUTCOMES.map((outcome) => new Option(strings[outcome], outcome)),
  );
  form.onchange = form.onsubmit = (event: Event) => {
    event.preventDefault();
    const values = FILTERS.map((name) => {
      const { value } = field(name);
      return [name, value && isTime(name) ? String(Date.parse(value) / 1000) : value.trim()];
    });
    goTo(listAddress(Object.fromEntries(values)));
  };
  // Escape and the field's own × button empty it without a change event.
  field("words").oninput = () => field("words").value || form.requestSubmit();
  form.onreset = () => goTo(listAddress({}));
}

export function showProjects(projects: { project: string; name: string }[]): void {
  const select = field<HTMLSelectElement>("project");
  select.replaceChildren(
    new Option(strings.anyProject, ""),
    ...projects.map(({ project, name }) => new Option(`${name} (${project})`, project)),
  );
  select.value = currentView().project ?? "";
}

/** Fills the form from the address. */
export function showFilters(): void {
  for (const name of FILTERS) {
    const value = currentView()[name] ?? "";
    const shown = isTime(name) && Number(value) ? localTime(Number(value)) : value;
    if (field(name) !== document.activeElement || !isTime(name)) field(name).value = shown;
  }
}

/** Swedish writes dates as ISO 8601 does, which is what the field takes. */
const localTime = (unixTime: number) => new Date(1000 * unixTime).toLocaleString("sv");
