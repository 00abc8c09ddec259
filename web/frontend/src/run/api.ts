/** The project's HTTP API. Calls and typed turns share one session, which survives a reload. */

import { EventSourceParserStream } from "eventsource-parser/stream";
import { PageError, request } from "../shared/http";
import { readStored, writeStored } from "../shared/session-storage";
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

export interface Answer extends ModelLabel {
  reply: string;
  attempts: Attempt[];
  passages: string[];
}

const SESSION_KEY = `${settings.project}.session`;
let session = readStored<string>(SESSION_KEY);
let typedTurn: Promise<unknown> = Promise.resolve();

function setSession(next: string | undefined): void {
  writeStored(SESSION_KEY, (session = next));
}

async function post(route: string, body: object): Promise<Response> {
  try {
    const path = `/api/run/${encodeURIComponent(settings.project)}/${route}`;
    return await request("POST", path, { ...body, session });
  } catch (error) {
    if ((error as PageError).code !== "unknown_session") throw error;
    setSession(undefined); // the session has expired, so start a new one
    return post(route, body);
  }
}

export async function connect(): Promise<{ url: string; token: string }> {
  await typedTurn.catch(() => {}); // wait for its session, or the call would start another one
  const details = await (await post("connect", {})).json();
  setSession(details.session);
  return details;
}

export function say(...turn: Parameters<typeof streamAnswer>): Promise<Answer> {
  return (typedTurn = streamAnswer(...turn));
}

async function streamAnswer(
  text: string,
  image: string | undefined,
  onText: (text: string) => void,
): Promise<Answer> {
  const response = await post("say", { text, image, stream: true });
  const events = response
    .body!.pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream())
    .getReader();
  const read = async () => (await events.read().catch(() => undefined))?.value;
  for (let next = await read(); next; next = await read()) {
    const data = JSON.parse(next.data);
    if (next.event === "text") onText(data.text);
    if (next.event === "error") throw new PageError(data.error.code, data.error.message);
    if (next.event === "done") {
      setSession(data.session);
      return data;
    }
  }
  throw new PageError("unreachable");
}
