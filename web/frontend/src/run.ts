/** The run page: one button for a call, and a box to type in, with or without one. */

import { say } from "./api";
import { Call } from "./call";
import { Caption } from "./captions";
import { language, words } from "./words";

const element = <T extends HTMLElement>(id: string) => document.getElementById(id) as T;
const callButton = element<HTMLButtonElement>("call");
const unmuteButton = element<HTMLButtonElement>("unmute");
const sendButton = element<HTMLButtonElement>("send");
const input = element<HTMLInputElement>("text");

const STATES = ["idle", "connecting", "listening", "thinking", "speaking"] as const;

let call: Call | undefined;

function show(state: (typeof STATES)[number]): void {
  document.body.dataset.state = state;
  element("status").textContent = words[state];
  callButton.textContent = state === "idle" ? words.start : words.hangUp;
}

function explain(problem = ""): void {
  element("problem").textContent = problem;
  element("problem").hidden = !problem;
}

function explainFailure(error: unknown): void {
  explain(`${words.failed}: ${error instanceof Error ? error.message : error}`);
}

async function startCall(): Promise<void> {
  explain();
  show("connecting");
  callButton.disabled = sendButton.disabled = true;
  const started: Call = new Call({
    agentState: (state) => show(STATES.find((known) => known === state) ?? "connecting"),
    soundBlocked: (blocked) => (unmuteButton.hidden = !blocked),
    ended: () => {
      if (call !== started) return;
      endCall();
      explain(words.dropped);
    },
  });
  try {
    await started.join();
    call = started;
  } catch (error) {
    show("idle");
    return explainFailure(error);
  } finally {
    callButton.disabled = sendButton.disabled = false;
  }
  await started.room.localParticipant
    .setMicrophoneEnabled(true)
    .catch(() => call && explain(isSecureContext ? words.noMicrophone : words.insecure));
}

function endCall(): void {
  const room = call?.room;
  call = undefined;
  void room?.disconnect();
  unmuteButton.hidden = true;
  show("idle");
}

async function send(text: string): Promise<void> {
  explain();
  input.value = "";
  sendButton.disabled = true;
  new Caption("visitor", text);
  try {
    if (call) return await call.type(text);
    const reply = new Caption("agent");
    reply.label(await say(text, (piece) => reply.append(piece)));
  } catch (error) {
    input.value ||= text;
    explainFailure(error);
  } finally {
    sendButton.disabled = false;
  }
}

document.documentElement.lang = language;
sendButton.textContent = words.send;
unmuteButton.textContent = words.unmute;
input.placeholder = input.ariaLabel = words.placeholder;
show("idle");

callButton.addEventListener("click", () => (call ? endCall() : void startCall()));
unmuteButton.addEventListener("click", () => void call?.room.startAudio());
element("typing").addEventListener("submit", (event) => {
  event.preventDefault();
  if (input.value.trim()) void send(input.value.trim());
});
