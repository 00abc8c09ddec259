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

// The operator's token holds for the whole tab. An access key holds for one project's page.
const ACCESS_KEY = `key.${location.pathname}`;
let operatorToken = readStored<string>("credential");
let accessKey = readStored<string>(ACCESS_KEY);

/** A header allows only printable ASCII. */
const printable = (secret: string) => secret.replace(/[^\x20-\x7e]/g, "");

/** Sets the operator's token. An empty one signs out. */
export function setCredential(token: string): void {
  writeStored("credential", (operatorToken = printable(token)));
}

export function setAccessKey(key: string): void {
  writeStored(ACCESS_KEY, (accessKey = printable(key)));
}

export function hasCredential(): boolean {
  return Boolean(accessKey || operatorToken);
}

/** Keeps the token only if the server accepts it, so that a typo does not erase the access key. */
export async function tryOperatorToken(token: string): Promise<void> {
  await request("GET", "/api/inspector", undefined, undefined, printable(token));
  setCredential(token);
  setAccessKey(""); // the token opens every project
}

export async function request(
  method: string,
  path: string,
  body?: object,
  signal?: AbortSignal,
  credential = accessKey || operatorToken,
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

export async function get<T>(path: string, signal?: AbortSignal): Promise<T> {
  return (await request("GET", path, undefined, signal)).json();
}
