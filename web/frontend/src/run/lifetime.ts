/** How long the page keeps a conversation: over a reload in mid-call, and in an idle kiosk. */

import { readStored, writeStored } from "../shared/session-storage";
import type { Call } from "./call";
import { isCalling } from "./call-state";
import { Caption, type CaptionData } from "./captions";
import type { Composer } from "./composer";
import { consent } from "./consent";
import { conversation } from "./conversation";
import { settings } from "./settings";

interface SavedConversation {
  session?: string;
  isIssued: boolean;
  wasCalling: boolean;
  isMuted: boolean;
  captions: CaptionData[];
}

interface Saved {
  at: number;
  draft: string;
  conversation?: SavedConversation;
}

const SAVED_KEY = `${settings.project}.saved`;
const RESUME_WITHIN_MS = 30_000;
const KIOSK_IDLE_MS = 120_000;
const KIOSK_GOODBYE_MS = 10_000; // to read the last answer of a typed conversation

/** Storage holds a conversation only between two pages, so a duplicated tab finds none. */
export function keepOverReload(call: Call, composer: Composer, issued: string | undefined): void {
  const saved = takeSaved();
  const [navigation] = performance.getEntriesByType("navigation") as PerformanceNavigationTiming[];
  if (issued) conversation.useIssued(issued);
  // A site that reloads gives its frame the same link again.
  if (saved && (issued ? issued === saved.conversation?.session : navigation?.type === "reload")) {
    composer.draft = saved.draft;
    if (saved.conversation) restore(saved.conversation, call);
  }
  addEventListener("pagehide", () => {
    save(call, composer);
    void call.startOver({ isLeaving: true }); // the back button may show this very page again
  });
  addEventListener("pageshow", takeSaved);
}

function save(call: Call, { draft }: Composer): void {
  const kept = conversationToKeep(call);
  if (!kept && (!draft || settings.kiosk)) return;
  writeStored(SAVED_KEY, { at: Date.now(), draft, conversation: kept } satisfies Saved);
}

function conversationToKeep(call: Call): SavedConversation | undefined {
  const { phase } = call.state;
  const { session, isIssued } = conversation;
  const wasCalling = isCalling(phase);
  // The address no longer has an issued session, so it is kept until its conversation ends.
  if (!wasCalling && !(isIssued && phase === "idle")) return undefined;
  const { isMuted } = call.microphone;
  return { session, isIssued, wasCalling, isMuted, captions: Caption.all() };
}

function takeSaved(): Saved | undefined {
  const saved = readStored<Saved>(SAVED_KEY);
  writeStored(SAVED_KEY, undefined);
  return saved && Date.now() - saved.at < RESUME_WITHIN_MS ? saved : undefined;
}

function restore(saved: SavedConversation, call: Call): void {
  conversation.session = saved.session;
  conversation.isIssued = saved.isIssued;
  for (const { isPending, ...data } of saved.captions) {
    if (!isPending) new Caption(data);
    else if (data.speaker === "visitor") new Caption({ ...data, note: "notSent" });
  }
  call.microphone.isMuted = saved.isMuted;
  if (!saved.wasCalling) return;
  consent.isGiven = true; // or there would have been no call
  call.send("resume");
}

/** For a kiosk. A typed conversation has no hang-up, so it is forgotten when nobody is there. */
export function forgetWhenIdle(call: Call): void {
  let timer: number | undefined;
  const restartTimer = () => {
    const { phase, typedTurn } = call.state;
    clearTimeout(timer);
    if (isCalling(phase) || typedTurn === "thinking") return;
    timer = setTimeout(
      () => call.startOver(),
      phase === "ended" ? KIOSK_GOODBYE_MS : KIOSK_IDLE_MS,
    );
  };
  call.watch(restartTimer);
  for (const type of ["pointerdown", "keydown", "input", "wheel"]) {
    addEventListener(type, restartTimer);
  }
}
