/** Who is signed in, and what they may do. The server enforces it; this only hides controls. */

import { byId, make } from "../shared/dom";
import { get, hasCredential } from "../shared/http";
import { strings } from "./strings";

interface Member {
  name: string;
  role: "view" | "take-over";
  projects: string[] | null;
}

let member: Member | undefined;

export const isOperator = () => member?.projects === null;
export const mayTakeOver = () => member?.role === "take-over";

/** Null is someone whose token has been revoked. */
export function shownName(name: string | null): string {
  return name === "operator" ? strings.operator : (name ?? strings.colleague);
}

export async function loadMember(signal: AbortSignal): Promise<void> {
  if (member) return;
  const { name, role } = (member = await get<Member>("/api/me", signal));
  const allowed = !isOperator() && make("span", { className: "tag" }, strings[role]);
  byId("member").replaceChildren(make("span", {}, shownName(name), " ", allowed));
  byId("member").hidden = byId("sign-out").hidden = !hasCredential();
}

export function forgetMember(): void {
  member = undefined;
  byId("member").hidden = byId("sign-out").hidden = true;
}
