/** Whether the operator is using this page. Only they see models' names and errors' details. */

import { settings } from "./settings";

const watchers: (() => void)[] = [];

export let isOperator = settings.inspects;

export function noteOperator(): void {
  isOperator = true;
  for (const watcher of watchers) watcher();
}

export function onOperator(watcher: () => void): void {
  watchers.push(watcher);
}
