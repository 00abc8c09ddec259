/** Counts the matching calls by each extracted field. A value links to its calls. */

import { byId, make } from "../shared/dom";
import { changedAddress, currentFilters, FIELD, goTo } from "./address";
import { drawIfChanged } from "./drawing";
import { fill, strings } from "./strings";

export type Value = string | number | boolean | null;

export interface Field {
  name: string;
  description: string;
  counts: { value: Value; count: number }[];
  sum?: number | null;
}

const form = byId<HTMLFormElement>("field-filter");
const [names, typed] = [form.querySelector("select")!, form.querySelector("input")!];

export function valueText(value: Value): string {
  const words = { null: strings.unknown, true: strings.yes, false: strings.no };
  return new Map(Object.entries(words)).get(String(value)) ?? String(value);
}

export const fieldAddress = (name: string, value: Value) =>
  changedAddress({ [FIELD + name]: String(value) });

/** The counts have only the most frequent values, so a form takes any other. */
export function setUpFields(): void {
  typed.placeholder = strings.value;
  form.onsubmit = (event) => {
    event.preventDefault();
    goTo(fieldAddress(names.value, typed.value.trim()));
    typed.value = "";
  };
}

export function showFields(fields: Field[]): void {
  const all = fields.map(({ name }) => name);
  byId("fields").hidden = !fields.length;
  drawIfChanged(names, all, () => all.map((name) => new Option(name)));
  drawIfChanged(byId("counts"), [fields, currentFilters()], () => fields.map(countsOf));
}

function countsOf({ name, description, counts, sum }: Field): HTMLElement {
  const most = Math.max(...counts.map(({ count }) => count));
  const rows = counts.map(({ value, count }) => {
    const link = make(
      "a",
      { href: fieldAddress(name, value), className: value === null ? "" : "good" },
      make("span", {}, valueText(value)),
      " ",
      make("b", {}, count.toLocaleString()),
    );
    link.style.setProperty("--share", `${(100 * count) / most}%`);
    return make("li", {}, link);
  });
  const total = typeof sum === "number" && fill(strings.total, { sum: sum.toLocaleString() });
  return make(
    "section",
    {},
    make("h3", {}, make("code", {}, name), total && make("span", { className: "kind" }, total)),
    description && make("p", { className: "kind" }, description),
    make("ul", {}, ...rows),
  );
}
