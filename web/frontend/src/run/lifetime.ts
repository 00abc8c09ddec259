/** What becomes of a conversation when its page is reloaded or left. */

import { tabStorage } from "../shared/storage";
import { end, isOpen } from "./api";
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
  wasToldOfRecording: boolean;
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

/** Storage holds a conversation only between two pages, so a duplicated tab finds none. */
export function keepOverReload(call: Call, composer: Composer, issued: string | undefined): void {
  const saved = takeSaved();
  /** What was saved, while the server is asked whether it may be shown. */
  let unconfirmed: Saved | undefined;
  if (issued) conversation.useIssued(issued);
  if (!saved || !isForThisPage(saved, issued)) discard(saved, issued);
  else if (!saved.conversation?.isIssued) restore(saved, call, composer);
  else {
    // The site may have ended the session since, when its user signed out.
    unconfirmed = saved;
    conversation.useIssued(saved.conversation.session!);
    void isOpen(saved.conversation.session!).then((mayShow) => {
      if (mayShow && unconfirmed) restore(unconfirmed, call, composer);
      unconfirmed = undefined;
    });
  }
  conversation.onForget(() => (unconfirmed = undefined));
  addEventListener("pagehide", () => {
    const kept = unconfirmed ?? whatToKeep(call, composer);
    tabStorage.write(SAVED_KEY, kept);
    if (kept?.conversation || outlivesPage(conversation)) conversation.dropSession();
    call.startOver(); // the back button may show this very page again
  });
  addEventListener("pageshow", ({ persisted }) => persisted && discard(takeSaved()));
}

/** A link may be opened again, and a site may give the same session to its next page. */
function outlivesPage({ isIssued }: { isIssued: boolean }): boolean {
  return isIssued && !settings.kiosk;
}

function navigationType(): string | undefined {
  const [navigation] = performance.getEntriesByType("navigation") as PerformanceNavigationTiming[];
  return navigation?.type;
}

function isForThisPage(saved: Saved, issued: string | undefined): boolean {
  if (Date.now() - saved.at > RESUME_WITHIN_MS) return false;
  if (settings.kiosk && navigationType() === "back_forward") return false;
  // A site gives its frame the same link again.
  return issued ? issued === saved.conversation?.session : navigationType() === "reload";
}

function whatToKeep(call: Call, { draft }: Composer): Saved | undefined {
  // The widget makes a new frame for each page, and only an issued session leads back here.
  if (conversation.isInWidget && !conversation.isIssued) return undefined;
  const kept = conversationToKeep(call);
  if (!kept && (!draft || settings.kiosk)) return undefined;
  return { at: Date.now(), draft, conversation: kept };
}

function conversationToKeep(call: Call): SavedConversation | undefined {
  const { phase } = call.state;
  const { session, isIssued, isInWidget } = conversation;
  // The address no longer has an issued session, so it is kept until its conversation ends.
  if (!isCalling(phase) && !(isIssued && phase === "idle")) return undefined;
  const wasCalling = isCalling(phase) && !isInWidget; // leaving the widget's page hangs up
  const { isMuted } = call.microphone;
  const captions = Caption.all().map(({ data }) => data);
  const wasToldOfRecording = consent.coversRecording;
  return { session, isIssued, wasCalling, wasToldOfRecording, isMuted, captions };
}

function takeSaved(): Saved | undefined {
  const saved = tabStorage.read<Saved>(SAVED_KEY);
  tabStorage.write(SAVED_KEY, undefined);
  return saved;
}

/** Ends a saved conversation that no page will continue. */
function discard(saved: Saved | undefined, inUse?: string): void {
  const left = saved?.conversation;
  if (left && left.session !== inUse && !outlivesPage(left)) end(left.session);
}

function restore({ draft, conversation: saved }: Saved, call: Call, composer: Composer): void {
  composer.draft ||= draft;
  if (!saved) return;
  conversation.session = saved.session;
  for (const data of saved.captions) restoreCaption(data, composer);
  call.microphone.isMuted = saved.isMuted;
  if (!saved.wasCalling || isCalling(call.state.phase)) return;
  consent.isGiven = true; // or there would have been no call
  consent.coversRecording = saved.wasToldOfRecording;
  if (settings.records_audio && !consent.coversRecording) return call.start({ keepsMute: true });
  void call.microphone.open();
  call.send("resume");
}

function restoreCaption({ isPending, ...data }: CaptionData, { outbox }: Composer): void {
  if (isPending && data.speaker === "agent") return;
  const caption = new Caption(data);
  if (data.isPartial) caption.cutShort();
  if (!isPending && data.note !== "notSent") return;
  if (data.hasPicture) caption.update({ note: "notSent" }); // the picture is gone
  else outbox.markNotSent({ id: data.id!, text: data.text }, caption);
}
