/** The console's address holds its filters and its page, so that a reload or a link keeps them. */

/** The query of `/api/conversations`. The server refuses a name that it does not know. */
export type View = Record<string, string>;

export const FIELD = "field.";

export const linkTo = (call: string) => `#${encodeURIComponent(call)}`;
export const callPath = (call: string) => `/api/calls/${encodeURIComponent(call)}`;
export const conversationPath = (call: string) => `/api/conversations/${encodeURIComponent(call)}`;

/** The filters and the page. */
export function currentView(): View {
  const pairs = [...new URLSearchParams(location.search)];
  return Object.fromEntries(pairs.filter(([name, value]) => value && name !== "lang"));
}

export function currentFilters(): View {
  const { before: _before, after: _after, ...filters } = currentView();
  return filters;
}

export const filtered = (path: string) => `${path}?${new URLSearchParams(currentFilters())}`;

/** The console's address with this view in place of the current one. */
export function listAddress(view: View): string {
  const lang = new URLSearchParams(location.search).get("lang") ?? "";
  return `?${new URLSearchParams(Object.entries({ lang, ...view }).filter(([, value]) => value))}`;
}

/** The first page of the current filters, with these changes. An empty value removes a filter. */
export function changedAddress(changes: View): string {
  return listAddress({ ...currentFilters(), ...changes });
}

/** Keeps the selected conversation, which is after the #. */
export function goTo(address: string): void {
  if (address === listAddress(currentView())) return;
  history.pushState(null, "", address + location.hash);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Makes links to another view work without a reload, which would end the operator's call. */
export function followViewLinks(root: HTMLElement): void {
  root.addEventListener("click", (event) => {
    const address = (event.target as Element).closest("a")?.getAttribute("href");
    if (!address?.startsWith("?") || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    goTo(address);
  });
}
