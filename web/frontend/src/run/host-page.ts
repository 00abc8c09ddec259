/** The page's side of the widget. `frame-ancestors` decides which sites can be its parent. */

import { HANDSHAKE, type ToPage, type ToWidget } from "../widget/messages";
import type { Call } from "./call";
import { isCalling, statusOf } from "./call-state";
import { onCard } from "./cards";
import { consent } from "./consent";

export function serveWidget(call: Call): void {
  const listening = new AbortController();
  const onMessage = ({ source, data, ports: [port] }: MessageEvent) => {
    if (source !== parent || data !== HANDSHAKE || !port) return;
    listening.abort();
    connect(call, port);
  };
  addEventListener("message", onMessage, { signal: listening.signal });
}

function connect(call: Call, port: MessagePort): void {
  const send = (message: ToWidget) => port.postMessage(message);
  port.onmessage = ({ data }: MessageEvent<ToPage>) => {
    if (data.type !== "closed") return;
    consent.cancel();
    if (isCalling(call.state.phase)) call.send("end");
  };
  let lastSent = "";
  call.watch((state) => {
    const detail = { status: statusOf(state), inCall: isCalling(state.phase) };
    if (lastSent !== (lastSent = JSON.stringify(detail))) send({ type: "state", detail });
  });
  onCard((detail) => send({ type: "card", detail }));
  addEventListener("keydown", ({ key, isComposing }) => {
    // Closing hangs up, and that is too much for a stray key.
    const isBusy = isComposing || consent.isAsking || isCalling(call.state.phase);
    if (key === "Escape" && !isBusy) send({ type: "escape" });
  });
}
