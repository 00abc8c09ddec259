/** HTTP requests to the nevermute server, with this tab's access key or operator token. */

import { acceptLanguage } from "./language";
import { readStored, writeStored } from "./session-storage";

/** An error with a code, which comes either from the API or from the page itself. */
export class PageError extends Error {
  constructor(
    readonly code: string,
    message = "",
  ) {
    super(message);
  }
}

let credential = readStored<string>("credential");

export function setCredential(secret: string): void {
  credential = secret.replace(/[^\x20-\x7e]/g, ""); // a header allows only printable ASCII
  writeStored("credential", credential);
}

export function hasCredential(): boolean {
  return Boolean(credential);
}

/** Keeps the token only if the server accepts it, so that a typo does not erase the access key. */
export async function tryOperatorToken(token: string): Promise<void> {
  const previous = credential ?? "";
  setCredential(token);
  await get("/api/health").catch((error) => {
    setCredential(previous);
    throw error;
  });
}

export async function request(
  method: string,
  path: string,
  body?: object,
  signal?: AbortSignal,
): Promise<Response> {
  const headers = new Headers({
    "Accept-Language": acceptLanguage.replace(/[^\w,-]/g, ""),
    "Content-Type": "application/json",
  });
  if (credential) headers.set("Authorization", `Bearer ${credential}`);
  const options = { method, headers, signal, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => {
    throw new PageError("unreachable");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({})); // a proxy's error may be HTML
  throw new PageError(error?.code ?? "unreachable", error?.message);
}

export async function get<T>(path: string): Promise<T> {
  return (await request("GET", path)).json();
}
