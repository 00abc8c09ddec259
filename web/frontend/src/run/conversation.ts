/** The conversation that this page holds. Calls and typed turns share its session. */

import { hasCredential } from "../shared/http";
import { readStored, writeStored } from "../shared/session-storage";
import { settings } from "./settings";

const CAME_BY_LINK_KEY = `${settings.project}.cameByLink`;

class Conversation {
  session?: string;
  /** Whether the session came in a link, from a business's backend. */
  isIssued = false;

  private cameByLink = readStored<boolean>(CAME_BY_LINK_KEY) ?? false;
  private requests = new AbortController();
  private readonly erasers: (() => void)[] = [];

  /** It is aborted when the conversation is forgotten, so that no late answer reaches the next. */
  get signal(): AbortSignal {
    return this.requests.signal;
  }

  /** Whether a link let the visitor in, and they have no key to start another conversation. */
  get isOnlyOne(): boolean {
    return this.cameByLink && settings.hasKey && !hasCredential();
  }

  get canGoOn(): boolean {
    return this.session !== undefined || !this.isOnlyOne;
  }

  useIssued(session: string): void {
    this.session = session;
    this.isIssued = this.cameByLink = true;
    writeStored(CAME_BY_LINK_KEY, true);
  }

  dropSession(): void {
    this.session = undefined;
    this.isIssued = false;
  }

  /** Every part of the page that shows or holds a visitor's words must register here. */
  onForget(erase: () => void): void {
    this.erasers.push(erase);
  }

  forget(): void {
    this.requests.abort();
    this.requests = new AbortController();
    this.dropSession();
    for (const erase of this.erasers) erase();
  }
}

export const conversation = new Conversation();
