/** The project's HTTP API. */

import { EventSourceParserStream } from "eventsource-parser/stream";
import { endSession, forgetUrl } from "../shared/end-session";
import { PageError, request } from "../shared/http";
import type { Card } from "./cards";
import { consent } from "./consent";
import { conversation } from "./conversation";
import { showNotice } from "./notices";
import type { Proposal } from "./proposal";
import { settings } from "./settings";

export interface ModelLabel {
  model: string | null;
  fallback: boolean;
}

export interface Attempt {
  model: string;
  outcome: string;
  why: string;
  error: string | null;
  started: number;
  first_text: number | null;
  duration: number;
  wasted: boolean;
  usage: { input_tokens: number | null; output_tokens: number | null };
  estimated_cost: number | null;
}

/** The model, the attempts and the passages are empty except for the operator. */
export interface Answer extends ModelLabel {
  reply: string;
  attempts: Attempt[];
  passages: string[];
  cards?: Card[];
  confirm: Proposal | null;
  ended: boolean;
  handover: boolean;
}

let typedTurn: Promise<unknown> = Promise.resolve();

async function post(route: string, body: object, signal: AbortSignal): Promise<Response> {
  const { issueSession } = conversation;
  const isNew = !conversation.session;
  if (isNew && issueSession) {
    const issued = await issueSession();
    signal.throwIfAborted();
    conversation.useIssued(issued);
  }
  const { session, isIssued, lacksKey } = conversation;
  try {
    const path = `/api/run/${encodeURIComponent(settings.project)}/${route}`;
    // `/connect` takes a body with no `session` key for that of another LiveKit client.
    const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    return await request("POST", path, { ...body, session: session ?? null, timezone }, signal);
  } catch (error) {
    const { code } = error as PageError;
    if (code !== "unknown_session" && !(code === "key_required" && lacksKey)) throw error;
    conversation.dropSession();
    const canStartAnother = issueSession ? !isNew : !isIssued && !lacksKey;
    if (!canStartAnother) throw new PageError("needs_link");
    showNotice("session", new PageError("expired"));
    return post(route, body, signal);
  }
}

/** `isResuming` is for a call that goes on by itself, after a reload or a lost room. */
export async function connect(
  isResuming: boolean,
  signal: AbortSignal,
): Promise<{ url: string; token: string }> {
  await typedTurn.catch(() => {}); // wait for its session, or the call would start another one
  const body = {
    ...(isResuming && { resume: true }),
    ...(consent.coversRecording && { told_of_recording: true }),
  };
  const details = await (await post("connect", body, signal)).json();
  signal.throwIfAborted();
  conversation.session = details.session || undefined;
  return details;
}

/** Ends a session on the server, so that its link no longer opens it. */
export function end(session: string | undefined): void {
  if (session) void endSession(forgetUrl(location.origin, settings.project), session);
}

/** Whether an issued session still opens its conversation. With no answer, it is taken not to. */
export function isOpen(session: string): Promise<boolean> {
  const path = `/run/${encodeURIComponent(settings.project)}/session`;
  return request("GET", path, undefined, undefined, session).then(
    () => true,
    () => false,
  );
}

export function say(...turn: Parameters<typeof streamAnswer>): Promise<Answer> {
  return (typedTurn = streamAnswer(...turn));
}

async function streamAnswer(
  message: { id: string; text: string; image?: string },
  onText: (text: string, retracts?: string) => void,
): Promise<Answer> {
  const { signal } = conversation;
  const response = await post("say", { ...message, stream: true }, signal);
  const events = response
    .body!.pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream())
    .getReader();
  const read = async () => (await events.read().catch(() => undefined))?.value;
  for (let next = await read(); next; next = await read()) {
    signal.throwIfAborted();
    const data = JSON.parse(next.data);
    if (next.event === "text") onText(data.text, data.retracts);
    if (next.event === "error") throw new PageError(data.error.code, data.error.message);
    if (next.event === "done") {
      conversation.session = data.session || undefined;
      return data;
    }
  }
  throw new PageError("unreachable");
}
