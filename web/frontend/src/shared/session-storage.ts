/** Values that survive a reload of this tab. In a cross-site iframe, storage may be blocked. */

export function readStored<T>(key: string): T | undefined {
  try {
    return JSON.parse(sessionStorage.getItem(`nevermute.${key}`) ?? "null") ?? undefined;
  } catch {
    return undefined;
  }
}

export function writeStored(key: string, value: unknown): void {
  try {
    sessionStorage.setItem(`nevermute.${key}`, JSON.stringify(value ?? null));
  } catch {
    // The page still works without storage.
  }
}
