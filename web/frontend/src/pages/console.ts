/** The operator's console. It asks again every two seconds, and redraws only what has changed. */

import {
  callHeading,
  callLine,
  callTurns,
  pathOf,
  type Call,
  type CallRow,
} from "../console/calls";
import { plots, type Trend } from "../console/plots";
import { words } from "../console/words";
import { byId, fragment, make, rejectSecret, secretForm } from "../shared/dom";
import { healthList, type Health } from "../shared/health";
import { get, hasCredential, request, useCredential, type Problem } from "../shared/http";
import { translatePage } from "../shared/language";

const REFRESH_MS = 2000;
const TREND_MS = 15_000;

const hours = byId<HTMLSelectElement>("hours");
const problem = byId("problem");
const [heading, turns] = [make("div"), make("div")];
const drawnFrom = new Map<HTMLElement, string>();
let pageEnd: number | undefined;
let trendAt = -Infinity;
let isLocked = false;

function draw(place: HTMLElement, source: unknown, children: () => (Node | string)[]): void {
  if (drawnFrom.get(place) === JSON.stringify(source)) return;
  drawnFrom.set(place, JSON.stringify(source));
  const focused = place.querySelector<HTMLAnchorElement>("a:focus")?.href;
  place.replaceChildren(...children());
  const links = [...place.querySelectorAll("a")];
  links.find(({ href }) => href === focused)?.focus({ preventScroll: true });
}

async function refresh(): Promise<void> {
  const health = await get<Health[]>("/api/health");
  draw(byId("health"), health, () => [healthList(health)]);
  document.querySelector("main")!.hidden = false;
  await Promise.all([showCalls(), showChosen(), showTrend()]);
}

async function showTrend(): Promise<void> {
  if (performance.now() - trendAt < TREND_MS) return;
  byId("plots").replaceChildren(...plots(await get<Trend>(`/api/trend?hours=${hours.value}`)));
  trendAt = performance.now();
}

async function showCalls(): Promise<void> {
  type Page = { live: CallRow[]; calls: CallRow[]; next: number | null };
  const { live, calls, next } = await get<Page>(`/api/calls${pageEnd ? `?before=${pageEnd}` : ""}`);
  const rows = [...live, ...calls.filter((call) => !call.live)];
  draw(byId("calls"), [rows, fragment()], () =>
    rows.length ? rows.map((row) => callLine(row, row.id === fragment())) : [words.noCalls],
  );
  const more = byId("older");
  more.hidden = !next && !pageEnd;
  more.textContent = next ? words.older : words.newest;
  more.onclick = () => {
    pageEnd = next ?? undefined;
    act();
  };
}

async function showChosen(): Promise<void> {
  const call = fragment() && (await get<Call>(pathOf(fragment())).catch(() => undefined));
  const invitation = () => make("p", { className: "kind" }, words.chooseCall);
  draw(heading, call ? [call.id, call.ending] : "", () => [
    call ? callHeading(call, act) : invitation(),
  ]);
  draw(turns, call || "", () => (call ? [callTurns(call)] : []));
}

/** Does something, if given anything, and then shows how things stand. */
function act(action: Promise<unknown> = Promise.resolve()): void {
  action.then(refresh).then(() => (problem.hidden = true), explain);
}

function explain({ code, message }: Problem): void {
  isLocked = code === "unauthorized";
  const unlock = (token: string) => {
    useCredential(token);
    isLocked = false;
    act();
  };
  problem.replaceChildren(
    make("p", {}, isLocked ? words.needsToken : message || words.unreachable),
  );
  problem.hidden = false;
  if (!isLocked) return;
  const form = problem.appendChild(secretForm(words.token, words.unlock, unlock));
  form.querySelector("input")!.focus();
  if (hasCredential()) rejectSecret(form, words.wrongToken);
}

async function download(): Promise<void> {
  const href = URL.createObjectURL(await (await request("GET", "/api/calls.jsonl")).blob());
  make("a", { href, download: "calls.jsonl" }).click();
  URL.revokeObjectURL(href);
}

translatePage(words);
byId("call").append(heading, turns);
byId("export").onclick = () => act(download());
hours.onchange = () => {
  trendAt = -Infinity;
  act();
};
addEventListener("hashchange", () => {
  // On a phone, the chosen call is below the list.
  act(showChosen().then(() => byId("call").scrollIntoView({ block: "nearest" })));
});
setInterval(() => document.hidden || isLocked || act(), REFRESH_MS);
act();
