/** What this tab remembers across a reload. A frame in another site may be denied storage. */

export function recall<T>(key: string): T | undefined {
  try {
    return JSON.parse(sessionStorage.getItem(`nevermute.${key}`) ?? "null") ?? undefined;
  } catch {
    return undefined;
  }
}

export function remember(key: string, value: unknown): void {
  try {
    sessionStorage.setItem(`nevermute.${key}`, JSON.stringify(value ?? null));
  } catch {
    // The page works on without it.
  }
}
