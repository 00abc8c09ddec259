/** The operator's console. It polls every two seconds, and redraws only what has changed. */

import { act, download } from "../console/actions";
import { changedAddress, conversationPath, currentView, filtered, followViewLinks, linkTo } from "../console/address";
import { showConversation, type WholeConversation } from "../console/conversation-detail";
import { conversationRow, inSteadyOrder, type Conversation } from "../console/conversation-list";
import { costTable, type ProjectCost } from "../console/costs";
import { drawIfChanged } from "../console/drawing";
import { setUpFields, showFields, type Field } from "../console/fields";
import { setUpFilters, showFilters, showProjects } from "../console/filters";
import { forgetMember, loadMember } from "../console/member";
import { plots, type Trend } from "../console/plots";
import { fill, strings } from "../console/strings";
import { byId, make, secretForm, showFormError, urlFragment } from "../shared/dom";
import { healthList, type Health } from "../shared/health";
import { get, hasCredential, setCredential, type PageError } from "../shared/http";
import { translatePage } from "../shared/language";

interface Page {
  conversations: Conversation[];
  count: number;
  count_is_capped?: boolean;
  older: number | null;
  newer: number | null;
  waiting: string[];
  refusal?: string;
}

const REFRESH_MS = 2000;
const TOTALS_REFRESH_MS = 15_000;
const PATIENCE_MS = 4000;
const TITLE = `nevermute ${strings.console}`;

const main = document.querySelector("main")!;
const hours = byId<HTMLSelectElement>("hours");
const errorBox = byId("problem");
let trendLoadedAt = -Infinity;
let fieldsLoadedAt = -Infinity;
let shown = { search: location.search, selected: "" };
let refreshedAt: Date | undefined;
let refreshing = new AbortController();
let nextRefresh: number | undefined;

/** Cancels the refresh in progress, so that an old answer never replaces a newer one. */
async function refresh(): Promise<void> {
  clearTimeout(nextRefresh);
  refreshing.abort();
  const own = (refreshing = new AbortController());
  const requests = new AbortController();
  own.signal.onabort = () => requests.abort();
  setTimeout(() => requests.abort(), PATIENCE_MS);
  // A hidden tab still asks for the list, so that its title shows who is waiting for a person.
  const parts = document.hidden
    ? [showList]
    : [showList, showSelected, showHealth, showTrend, showCounts];
  try {
    await loadMember(requests.signal);
    await Promise.all(parts.map((show) => show(requests.signal)));
    [refreshedAt, errorBox.hidden, main.hidden] = [new Date(), true, false];
    main.classList.remove("stale");
    if (!document.hidden) revealWhatChanged();
  } catch (error) {
    if (own.signal.aborted) return;
    if ((error as PageError).code === "unauthorized") return askForToken();
    showStale(error as PageError);
  }
  if (!own.signal.aborted) nextRefresh = setTimeout(refresh, REFRESH_MS);
}

/** After a step to another list or conversation, the reader is put at its top. */
function revealWhatChanged(): void {
  const before = shown;
  shown = { search: location.search, selected: urlFragment() };
  const [list, call] = [byId("calls"), byId("call")];
  if (shown.search !== before.search) {
    list.scrollTop = 0;
    if (byId("filters").contains(document.activeElement)) return;
    list.focus({ preventScroll: true });
    reveal(byId("found"));
  } else if (shown.selected && shown.selected !== before.selected) {
    call.focus({ preventScroll: true });
    reveal(call);
  }
}

function reveal(element: HTMLElement): void {
  const { top } = element.getBoundingClientRect();
  if (top < 0 || top > 0.7 * innerHeight) element.scrollIntoView();
}

async function showHealth(signal: AbortSignal): Promise<void> {
  byId("health").replaceChildren(healthList(await get<Health[]>("/api/health", signal)));
}

async function showTrend(signal: AbortSignal): Promise<void> {
  if (performance.now() - trendLoadedAt < TOTALS_REFRESH_MS) return;
  const trend = await get<Trend>(`/api/trend?hours=${hours.value}`, signal);
  const { projects } = await get<{ projects: ProjectCost[] }>("/api/costs", signal);
  const hasUnpriced = projects.some((each) => each.has_unpriced);
  drawIfChanged(byId("plots"), trend, () => plots(trend, hasUnpriced));
  byId("costs").replaceChildren(...costTable(projects));
  showProjects(projects);
  trendLoadedAt = performance.now();
}

async function showCounts(signal: AbortSignal): Promise<void> {
  if (performance.now() - fieldsLoadedAt < TOTALS_REFRESH_MS) return;
  const found = get<{ fields: Field[] }>(filtered("/api/fields"), signal);
  showFields((await found.catch(on(["bad_request"], () => ({ fields: [] })))).fields);
  fieldsLoadedAt = performance.now();
}

async function showList(signal: AbortSignal): Promise<void> {
  const [view, selected] = [currentView(), urlFragment()];
  // A filter that the server refuses gives an empty page, so that the form stays usable.
  const empty = { conversations: [], count: 0, older: null, newer: null, waiting: [] };
  const page = await get<Page>(`/api/conversations?${new URLSearchParams(view)}`, signal).catch(
    on(["bad_request"], (refusal): Page => ({ ...empty, refusal })),
  );
  const [rows, { waiting, count }] = [inSteadyOrder(page.conversations), page];
  const nothing = page.refusal ?? (Object.keys(view).length ? strings.noMatches : strings.noCalls);
  document.title = waiting.length ? `(${waiting.length}) ${TITLE}` : TITLE;
  drawIfChanged(byId("waiting"), waiting, () =>
    waiting.map((id) => make("a", { href: linkTo(id) }, make("code", {}, id), ` ${strings.waiting}`)),
  );
  const number = count.toLocaleString() + (page.count_is_capped ? "+" : "");
  const counted = count === 1 ? strings.oneFound : fill(strings.found, { count: number });
  drawIfChanged(byId("count"), counted, () => [counted]);
  drawIfChanged(byId("calls"), [rows, selected, nothing], () =>
    rows.length ? rows.map((row) => conversationRow(row, selected)) : [nothing],
  );
  for (const [name, side] of [
    ["older", "before"],
    ["newer", "after"],
  ] as const) {
    const href = changedAddress({ [side]: String(page[name]) });
    Object.assign(byId(name), { href, hidden: page[name] === null });
  }
}

async function showSelected(signal: AbortSignal): Promise<void> {
  if (!urlFragment()) return showConversation(undefined, strings.chooseCall);
  const found = await get<WholeConversation>(conversationPath(urlFragment()), signal).catch(
    on(["unknown_call", "not_found"], () => undefined),
  );
  showConversation(found, strings.noSuchCall);
}

/** For `catch`: handles only the errors that have one of these codes. */
function on<T>(codes: string[], handle: (message: string) => T): (error: PageError) => T {
  return (error) => {
    if (!codes.includes(error.code)) throw error;
    return handle(error.message);
  };
}

function showStale({ code, message }: PageError): void {
  const since = refreshedAt?.toLocaleTimeString(document.documentElement.lang);
  const cause = typeof code === "string" && message;
  errorBox.replaceChildren(
    make("p", {}, since ? `${strings.stale} ${since}` : !cause && strings.unreachable),
    make("small", {}, cause),
  );
  errorBox.hidden = false;
  main.classList.add("stale");
}

/** The next token may be another person's, so what this one saw is dropped. */
function askForToken(): void {
  forgetMember();
  showConversation(undefined);
  trendLoadedAt = fieldsLoadedAt = -Infinity;
  const form = secretForm(strings.token, strings.unlock, (token) => {
    setCredential(token);
    void refresh();
  });
  errorBox.replaceChildren(make("p", {}, strings.needsToken), form);
  [errorBox.hidden, main.hidden] = [false, true];
  form.querySelector("input")!.focus();
  if (hasCredential()) showFormError(form, strings.wrongToken);
}

translatePage(strings);
document.title = TITLE;
setUpFilters();
setUpFields();
showFilters();
followViewLinks(main);
for (const format of ["csv", "jsonl"]) {
  const [control, file] = [byId<HTMLButtonElement>(format), `calls.${format}`];
  control.onclick = () => void act(control, () => download(filtered(`/api/${file}`), file));
}
byId("sign-out").onclick = () => {
  setCredential("");
  location.reload();
};
hours.onchange = () => {
  trendLoadedAt = -Infinity;
  void refresh();
};
addEventListener("popstate", () => {
  if (location.search !== shown.search || !urlFragment()) fieldsLoadedAt = -Infinity;
  showFilters();
  void refresh();
});
void refresh();
