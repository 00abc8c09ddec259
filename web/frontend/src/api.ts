/** The HTTP API. One session runs through calls and typed turns alike. */

import { EventSourceParserStream } from "eventsource-parser/stream";

export interface Label {
  model: string | null;
  fallback: boolean;
}

interface Failure {
  error: { code: string; message: string };
}

const base = `/api/run/${encodeURIComponent(document.body.dataset.project ?? "")}`;
let session: string | undefined;

async function post(route: string, body: object): Promise<Response> {
  const response = await fetch(`${base}/${route}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...body, session }),
  });
  if (response.ok) return response;
  const { error }: Failure = await response.json();
  if (error.code !== "unknown_session") throw new Error(error.message);
  session = undefined; // it has expired, so begin afresh
  return post(route, body);
}

export async function connect(): Promise<{ url: string; token: string }> {
  const admission = await (await post("connect", {})).json();
  session = admission.session;
  return admission;
}

export async function say(text: string, onText: (text: string) => void): Promise<Label> {
  const response = await post("say", { text, stream: true });
  const events = response
    .body!.pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream())
    .getReader();
  for (let next = await events.read(); !next.done; next = await events.read()) {
    const data = JSON.parse(next.value.data);
    if (next.value.event === "text") onText(data.text);
    if (next.value.event === "error") throw new Error((data as Failure).error.message);
    if (next.value.event === "done") {
      session = data.session;
      return data;
    }
  }
  throw new Error("the connection closed before the reply ended");
}
