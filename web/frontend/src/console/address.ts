/** The console's address holds its filters and its page, so that a reload or a link keeps them. */

export const FILTERS = ["words", "project", "outcome", "since", "until", "slower_than"] as const;
const PAGES = ["before", "after"] as const;

export type View = Partial<Record<(typeof FILTERS | typeof PAGES)[number], string>>;

/** The filters and the page, as the query of `/api/conversations`. */
export function currentView(): View {
  const query = new URLSearchParams(location.search);
  const names = [...FILTERS, ...PAGES].filter((name) => query.get(name));
  return Object.fromEntries(names.map((name) => [name, query.get(name)]));
}

/** The console's address with this view in place of the current one. */
export function listAddress(view: View): string {
  const query = new URLSearchParams(location.search);
  for (const name of [...FILTERS, ...PAGES]) {
    if (view[name]) query.set(name, view[name]);
    else query.delete(name);
  }
  return `?${query}`;
}

/** Keeps the selected conversation, which is after the #. */
export function goTo(address: string): void {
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
