/** Draws the selected conversation: its controls, its visitor and context, and its calls. */

import { button, byId, make } from "../shared/dom";
import { request } from "../shared/http";
import { act, actionButton, download } from "./actions";
import { callPath, listAddress } from "./address";
import type { Call } from "./call";
import { CallView, factList } from "./call-view";
import { totalsOf, type Conversation } from "./conversation-list";
import { arrange, drawIfChanged } from "./drawing";
import { takeOver } from "./handover";
import { isOperator, mayTakeOver } from "./member";
import { fill, strings } from "./strings";

export type WholeConversation = Conversation<Call>;

// Each part is drawn apart, so that a new turn does not erase what the operator types.
const [heading, totals, about] = [make("div"), make("p", { className: "kind" }), make("div")];
let views = new Map<string, CallView>();

/** With no conversation, it shows `instead`. */
export function showConversation(found: WholeConversation | undefined, instead = ""): void {
  const calls = found?.calls ?? [];
  const live = calls.findLast((call) => call.live)?.id;
  drawIfChanged(heading, found ? [found.id, live] : instead, () => [
    found ? controls(found.id, live) : make("p", { className: "kind" }, instead),
  ]);
  totals.textContent = found ? totalsOf(found) : "";
  const visitors = [...new Set(calls.flatMap((call) => call.visitor || []))];
  const context = calls[0]?.context ?? {};
  drawIfChanged(about, [found?.id, visitors, context], () => [
    factList([
      ...visitors.map((id): [string, Node] => [strings.visitor, visitorRow(found!.project, id)]),
      ...Object.entries(context).map(([name, value]): [string, string] => [
        name,
        typeof value === "string" ? value : JSON.stringify(value),
      ]),
    ]),
  ]);
  const earlier = views;
  views = new Map(calls.map(({ id }) => [id, earlier.get(id) ?? new CallView()]));
  for (const [id, view] of earlier) if (!views.has(id)) view.close();
  for (const call of calls) views.get(call.id)!.update(call);
  arrange(byId("call"), [heading, totals, about, ...[...views.values()].map((x) => x.element)]);
}

function controls(id: string, live: string | undefined): HTMLElement {
  const remove = () => erase(callPath(id), strings.sure);
  const joinable = mayTakeOver() && live;
  return make(
    "header",
    {},
    make("code", {}, id),
    button(strings.backToList, backToList, "quiet"),
    joinable && actionButton(strings.takeOver, () => takeOver(joinable), "primary"),
    joinable && sayForm(joinable),
    !live && isOperator() && actionButton(strings.delete, remove, "erase"),
  );
}

function backToList(): void {
  const row = byId("calls").querySelector<HTMLElement>("[aria-current=true]");
  (row ?? byId("calls")).focus();
}

async function erase(path: string, question: string): Promise<void> {
  if (!confirm(question)) return;
  await request("DELETE", path);
  location.hash = "";
}

function sayForm(call: string): HTMLElement {
  const { toSay } = strings;
  const input = make("input", { placeholder: toSay, ariaLabel: toSay, required: true });
  const submit = make("button", {}, strings.say);
  const onsubmit = (event: Event) => {
    event.preventDefault();
    void act(submit, async () => {
      const text = input.value;
      await request("POST", `${callPath(call)}/speak`, { text });
      if (input.value === text) input.value = "";
    });
  };
  return make("form", { className: "secret", onsubmit }, input, submit);
}

function visitorRow(project: string, visitor: string): HTMLElement {
  const path = `/api/run/${encodeURIComponent(project)}/visitors/${encodeURIComponent(visitor)}`;
  const question = fill(strings.sureToErase, { visitor, project });
  return make(
    "div",
    { className: "actions" },
    make("a", { href: listAddress({ project, visitor }) }, visitor),
    actionButton(strings.exportVisitor, () => download(path, "visitor.json")),
    isOperator() && actionButton(strings.eraseVisitor, () => erase(path, question), "erase"),
  );
}
