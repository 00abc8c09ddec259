/** The form that narrows the list of conversations. */

import { byId, make } from "../shared/dom";
import { changedAddress, currentFilters, FIELD, goTo, listAddress } from "./address";
import { FAILURES, WARNINGS } from "./conversation-list";
import { drawIfChanged } from "./drawing";
import { valueText } from "./fields";
import { strings } from "./strings";

const OUTCOMES = [...FAILURES, ...WARNINGS, "handover", "live", "wasted"] as const;
const PLAIN = ["words", "project", "outcome", "visitor", "slower_than"];
const MOMENTS = ["since", "until"];

const form = byId<HTMLFormElement>("filters");
const input = <T = HTMLInputElement>(name: string) => form.elements.namedItem(name) as T;

export function setUpFilters(): void {
  input("words").placeholder = strings.search;
  input<HTMLSelectElement>("outcome").append(
    new Option(strings.anyOutcome, ""),
    ...OUTCOMES.map((outcome) => new Option(strings[outcome], outcome)),
  );
  form.onchange = ({ target }) => {
    const name = (target as HTMLInputElement).name.replace(/_time$/, "");
    const value = MOMENTS.includes(name) ? readMoment(name, target) : input(name).value.trim();
    goTo(changedAddress({ [name]: value }));
  };
  const search = () => goTo(changedAddress({ words: input("words").value.trim() }));
  form.onsubmit = (event) => {
    event.preventDefault();
    search();
  };
  // Escape and the field's own × button empty it without a change event.
  input("words").oninput = () => input("words").value || search();
  form.onreset = () => goTo(listAddress({}));
}

export function showProjects(projects: { project: string; name: string }[]): void {
  const select = input<HTMLSelectElement>("project");
  const options = projects.map(({ project, name }) => [`${name} (${project})`, project]);
  drawIfChanged(select, options, () =>
    [[strings.anyProject, ""], ...options].map(([text, value]) => new Option(text, value)),
  );
  select.value = currentFilters().project ?? "";
}

/** Fills the form from the address. */
export function showFilters(): void {
  const filters = currentFilters();
  for (const name of PLAIN) input(name).value = filters[name] ?? "";
  for (const name of MOMENTS) showMoment(name, filters[name] ?? "");
  const chosen = Object.entries(filters).filter(([name]) => name.startsWith(FIELD));
  byId("chosen").replaceChildren(...chosen.map(([name, value]) => chosenField(name, value)));
}

function chosenField(name: string, value: string): HTMLElement {
  const link = { href: changedAddress({ [name]: "" }), title: strings.removeFilter };
  const text = `${name.slice(FIELD.length)}: ${valueText(value)} ×`;
  return make("a", { ...link, className: "tag good" }, text);
}

/** Unix time. A date with no time means all of that day, and a time with no date means today. */
function readMoment(name: string, changed: EventTarget | null): string {
  const [date, time] = [input(name), input(`${name}_time`)];
  if (changed === time && time.value) date.value ||= localParts(new Date())[0];
  if (!date.value) return "";
  const moment = new Date(`${date.value}T${time.value || "00:00"}`);
  if (name === "until" && !time.value) moment.setDate(moment.getDate() + 1);
  return String(moment.getTime() / 1000);
}

function showMoment(name: string, value: string): void {
  const [date, time] = [input(name), input(`${name}_time`)];
  if ([date, time].some((each) => each === document.activeElement)) return;
  const moment = new Date(1000 * Number(value) || value);
  const isWholeDay = moment.getTime() === new Date(moment).setHours(0, 0, 0, 0);
  if (isWholeDay && name === "until") moment.setDate(moment.getDate() - 1);
  [date.value, time.value] = moment.getTime() ? localParts(moment) : ["", ""];
  if (isWholeDay) time.value = "";
}

/** Swedish writes dates as ISO 8601 does, which is what the inputs take. */
function localParts(moment: Date): [date: string, time: string] {
  return [moment.toLocaleDateString("sv"), moment.toLocaleTimeString("sv").slice(0, 5)];
}
