/** The project's API. One session runs through calls, typed turns and reloads alike. */

import { EventSourceParserStream } from "eventsource-parser/stream";
import { Problem, request } from "../shared/http";
import { recall, remember } from "../shared/memory";
import { settings } from "./settings";

export interface Label {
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

export interface Answer extends Label {
  reply: string;
  attempts: Attempt[];
  passages: string[];
}

const SESSION = `${settings.project}.session`;
let session = recall<string>(SESSION);
let typedTurn: Promise<unknown> = Promise.resolve();

function resume(next: string | undefined): void {
  remember(SESSION, (session = next));
}

async function post(route: string, body: object): Promise<Response> {
  try {
    const path = `/api/run/${encodeURIComponent(settings.project)}/${route}`;
    return await request("POST", path, { ...body, session });
  } catch (error) {
    if ((error as Problem).code !== "unknown_session") throw error;
    resume(undefined); // it has expired, so begin afresh
    return post(route, body);
  }
}

export async function connect(): Promise<{ url: string; token: string }> {
  await typedTurn.catch(() => {}); // or the call would begin without it, in a session of its own
  const admission = await (await post("connect", {})).json();
  resume(admission.session);
  return admission;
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
    if (next.event === "error") throw new Problem(data.error.code, data.error.message);
    if (next.event === "done") {
      resume(data.session);
      return data;
    }
  }
  throw new Problem("unreachable");
}
