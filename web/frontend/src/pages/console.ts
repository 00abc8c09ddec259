/** The operator's console. It polls every two seconds, and redraws only what has changed. */

import {
  callHeading,
  callListItem,
  callTurns,
  callPath,
  needsPerson,
  type Call,
  type CallRow,
} from "../console/calls";
import { costTable, type ProjectCost } from "../console/costs";
import { plots, type Trend } from "../console/plots";
import { strings } from "../console/strings";
import { byId, make, secretForm, showFormError, urlFragment } from "../shared/dom";
import { healthList, type Health } from "../shared/health";
import { get, hasCredential, request, setCredential, type PageError } from "../shared/http";
import { translatePage } from "../shared/language";

const REFRESH_MS = 2000;
const TREND_REFRESH_MS = 15_000;
const TITLE = document.title;

const hours = byId<HTMLSelectElement>("hours");
const errorBox = byId("problem");
const [heading, turns] = [make("div"), make("div")];
const drawnJson = new Map<HTMLElement, string>();
let cursor: number | undefined;
let trendLoadedAt = -Infinity;
let isLocked = false;
let lastErrorCode = "";

function drawIfChanged(box: HTMLElement, source: unknown, children: () => (Node | string)[]): void {
  if (drawnJson.get(box) === JSON.stringify(source)) return;
  drawnJson.set(box, JSON.stringify(source));
  const focused = box.querySelector<HTMLAnchorElement>("a:focus")?.href;
  box.replaceChildren(...children());
  const links = [...box.querySelectorAll("a")];
  links.find(({ href }) => href === focused)?.focus({ preventScroll: true });
}

async function refresh(): Promise<void> {
  const health = await get<Health[]>("/api/health");
  drawIfChanged(byId("health"), health, () => [healthList(health)]);
  document.querySelector("main")!.hidden = false;
  await Promise.all([showCalls(), showSelectedCall(), showTrend()]);
}

async function showTrend(): Promise<void> {
  if (performance.now() - trendLoadedAt < TREND_REFRESH_MS) return;
  byId("plots").replaceChildren(...plots(await get<Trend>(`/api/trend?hours=${hours.value}`)));
  const { projects } = await get<{ projects: ProjectCost[] }>("/api/costs");
  byId("costs").replaceChildren(...costTable(projects));
  trendLoadedAt = performance.now();
}

async function showCalls(): Promise<void> {
  type Page = { live: CallRow[]; calls: CallRow[]; next: number | null };
  const { live, calls, next } = await get<Page>(`/api/calls${cursor ? `?before=${cursor}` : ""}`);
  const rows = [...live, ...calls.filter((call) => !call.live)];
  const [selected, waiting] = [urlFragment(), live.filter(needsPerson).length];
  document.title = waiting ? `(${waiting}) ${TITLE}` : TITLE;
  drawIfChanged(byId("calls"), [rows, selected], () =>
    rows.length ? rows.map((row) => callListItem(row, row.id === selected)) : [strings.noCalls],
  );
  const more = byId("older");
  more.hidden = !next && !cursor;
  more.textContent = next ? strings.older : strings.newest;
  more.onclick = () => {
    cursor = next ?? undefined;
    runAndRefresh();
  };
}

async function showSelectedCall(): Promise<void> {
  const call = urlFragment() && (await get<Call>(callPath(urlFragment())).catch(() => undefined));
  const hint = () => make("p", { className: "kind" }, strings.chooseCall);
  drawIfChanged(heading, call ? [call.id, call.ending] : "", () => [
    call ? callHeading(call, runAndRefresh) : hint(),
  ]);
  drawIfChanged(turns, call || "", () => (call ? [callTurns(call)] : []));
}

/** Waits for the action, if there is one, and then refreshes the page or shows the error. */
function runAndRefresh(action: Promise<unknown> = Promise.resolve()): void {
  action.then(refresh).then(() => (errorBox.hidden = true), showError);
}

/** An action's error stays until the next action. */
function clearPollError(): void {
  if (lastErrorCode === "unreachable") errorBox.hidden = true;
}

function showError({ code, message }: PageError): void {
  lastErrorCode = code;
  isLocked = code === "unauthorized";
  const unlock = (token: string) => {
    setCredential(token);
    isLocked = false;
    runAndRefresh();
  };
  errorBox.replaceChildren(
    make("p", {}, isLocked ? strings.needsToken : message || strings.unreachable),
  );
  errorBox.hidden = false;
  if (!isLocked) return;
  const form = errorBox.appendChild(secretForm(strings.token, strings.unlock, unlock));
  form.querySelector("input")!.focus();
  if (hasCredential()) showFormError(form, strings.wrongToken);
}

async function downloadCalls(): Promise<void> {
  const href = URL.createObjectURL(await (await request("GET", "/api/calls.jsonl")).blob());
  make("a", { href, download: "calls.jsonl" }).click();
  URL.revokeObjectURL(href);
}

translatePage(strings);
byId("call").append(heading, turns);
byId("export").onclick = () => runAndRefresh(downloadCalls());
hours.onchange = () => {
  trendLoadedAt = -Infinity;
  runAndRefresh();
};
addEventListener("hashchange", () => {
  // On a phone, the selected call is below the list.
  runAndRefresh(showSelectedCall().then(() => byId("call").scrollIntoView({ block: "nearest" })));
});
// A hidden tab still asks for the calls, so that its title shows who is waiting for a person.
setInterval(() => {
  if (!isLocked) void (document.hidden ? showCalls() : refresh()).then(clearPollError, showError);
}, REFRESH_MS);
runAndRefresh();
