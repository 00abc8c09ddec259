/** Requests to our own server, with the credential that this tab was given. */

import { language } from "./language";
import { recall, remember } from "./memory";

/** A failure with the code that the API gave, or that the page gives to one of its own. */
export class Problem extends Error {
  constructor(
    readonly code: string,
    message = "",
  ) {
    super(message);
  }
}

let credential = recall<string>("credential");

export function useCredential(secret: string): void {
  credential = secret.replace(/[^\x20-\x7e]/g, ""); // a header can hold nothing else
  remember("credential", credential);
}

export function hasCredential(): boolean {
  return Boolean(credential);
}

/** Keeps the token only if it is the operator's, so that a typo does not cost the access key. */
export async function useOperatorToken(token: string): Promise<void> {
  const earlier = credential ?? "";
  useCredential(token);
  await get("/api/health").catch((error) => {
    useCredential(earlier);
    throw error;
  });
}

export async function request(method: string, path: string, body?: object): Promise<Response> {
  const headers = new Headers({ "Accept-Language": language, "Content-Type": "application/json" });
  if (credential) headers.set("Authorization", `Bearer ${credential}`);
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Problem("unreachable");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({})); // a proxy answers in HTML
  throw new Problem(error?.code ?? "unreachable", error?.message);
}

export async function get<T>(path: string): Promise<T> {
  return (await request("GET", path)).json();
}
