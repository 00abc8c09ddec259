/** Draws each project's spending beside its budget. */

import { make } from "../shared/dom";
import { dollars } from "../shared/format";
import { strings } from "./strings";

export interface ProjectCost {
  project: string;
  name: string;
  today: number;
  month: number;
  per_day: number | null;
  has_unpriced: boolean;
}

export function costTable(projects: ProjectCost[]): HTMLElement[] {
  const headings = [strings.project, strings.today, strings.dailyBudget, strings.month];
  const table = make(
    "table",
    {},
    make("tr", {}, ...headings.map((text) => make("th", { scope: "col" }, text))),
    ...projects.map(costRow),
  );
  const hasUnpriced = projects.some((each) => each.has_unpriced);
  return hasUnpriced
    ? [table, make("small", { className: "kind" }, `* ${strings.unpriced}`)]
    : [table];
}

function costRow({ project, name, today, month, per_day, has_unpriced }: ProjectCost): HTMLElement {
  const spent = (cost: number) => (has_unpriced ? `${dollars(cost || null)}*` : dollars(cost));
  const isOver = per_day !== null && today >= per_day;
  return make(
    "tr",
    {},
    make("th", { scope: "row" }, `${name} `, make("code", {}, project)),
    make(
      "td",
      {},
      isOver ? make("span", { className: "tag warning" }, spent(today)) : spent(today),
    ),
    make("td", {}, dollars(per_day)),
    make("td", {}, spent(month)),
  );
}
