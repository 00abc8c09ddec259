/** Joins a live call by voice. The agent is quiet until the last person leaves. */

import type { DisconnectReason, LocalAudioTrack, Room, TextStreamReader } from "livekit-client";
import { button, byId, make, moveFocus } from "../shared/dom";
import { get, PageError, request } from "../shared/http";
import { inPageLanguage } from "../shared/server-words";
import { callPath, conversationPath, linkTo } from "./address";
import type { Conversation } from "./conversation-list";
import { shownName } from "./member";
import { fill, strings } from "./strings";

type LiveKit = typeof import("livekit-client");

interface Admission {
  url: string;
  token: string;
  visitor_identity: string;
  transcript: { role: "user" | "assistant"; text: string }[];
}

const RETURN_MS = 30_000; // for this long, the server keeps a visitor's place with a person
const LOOK_MS = 1000;
const MAY_BE_RELOAD = /visitor|another call/; // of a call's ending

const panel = byId("handover");
let isInCall = false;

// The panel stays at the top of the window, so the player and a scroll must stop below it.
new ResizeObserver(() => {
  document.documentElement.style.setProperty("--covered", `${panel.offsetHeight}px`);
}).observe(panel);

/** A person is in one call at a time. */
export async function takeOver(call: string): Promise<void> {
  if (isInCall) throw new PageError("in_call", strings.alreadyInCall);
  isInCall = true;
  let microphone: LocalAudioTrack | undefined;
  try {
    const [livekit, names] = await Promise.all([import("livekit-client"), colleaguesIn(call)]);
    if (names && !confirm(fill(strings.joinToo, { names }))) return void (isInCall = false);
    // The microphone comes first, or the agent would go quiet for someone who cannot speak.
    microphone = await livekit.createLocalAudioTrack().catch(() => {
      throw new PageError("no_microphone", strings.needsMicrophone);
    });
    await new Handover(livekit, microphone, call).start();
  } catch (error) {
    microphone?.stop();
    isInCall = false;
    throw error;
  }
}

/** The names of the staff in a call, but for the one whose identity is `own`. */
async function colleaguesIn(call: string, own = ""): Promise<string> {
  type Present = { staff: { identity: string; name: string | null }[] };
  const { staff } = await get<Present>(`${callPath(call)}/staff`);
  const others = staff.filter(({ identity }) => identity !== own);
  return others.map(({ name }) => shownName(name)).join(", ");
}

/** One person's time with one visitor. A visitor who reloads is followed into their next call. */
class Handover {
  private readonly title = make("h2", {}, strings.inCall);
  private readonly link = make("a");
  private readonly status = make("p", { role: "status" });
  private readonly colleagues = make("p", { role: "status" });
  private readonly lines = make("ol", { role: "log", tabIndex: 0 });
  private readonly players = make("div");
  private readonly mute = button(strings.mute, () => void this.toggleMute());
  private readonly leave = button(strings.handBack, () => this.close(), "primary");
  private room?: Room;
  private visitorLeftAt?: number;
  private nextLook?: number;
  private staffQuestions = 0;
  private isOver = false;

  constructor(
    private readonly livekit: LiveKit,
    private readonly microphone: LocalAudioTrack,
    private call: string,
  ) {}

  async start(): Promise<void> {
    await this.join(this.call);
    const name = make("div", {}, this.title, this.link);
    const header = make("header", {}, name, this.mute, this.leave);
    panel.replaceChildren(header, this.status, this.colleagues, this.lines, this.players);
    panel.hidden = false;
    this.lines.scrollTop = this.lines.scrollHeight;
    this.mute.focus();
  }

  private async join(call: string): Promise<void> {
    const admission: Admission = await (await request("POST", `${callPath(call)}/join`)).json();
    const room = this.newRoom(admission.visitor_identity);
    this.lines.replaceChildren();
    for (const { role, text } of admission.transcript) this.addLine(role, text);
    try {
      if (!this.isOver) await room.connect(admission.url, admission.token);
      if (!this.isOver) await room.localParticipant.publishTrack(this.microphone);
    } catch (error) {
      void room.disconnect();
      throw error;
    }
    if (this.isOver) return room.disconnect();
    [this.room, this.call, this.visitorLeftAt] = [room, call, undefined];
    this.link.href = linkTo(call);
    this.link.replaceChildren(make("code", {}, call));
    void this.showColleagues();
  }

  private newRoom(visitor: string): Room {
    const { Room, RoomEvent } = this.livekit;
    const room = new Room({ stopLocalTrackOnUnpublish: false });
    const isCurrent = () => room === this.room;
    const addWords = (reader: TextStreamReader, { identity }: { identity: string }) => {
      if (identity !== visitor) return;
      reader.readAll().then(
        (text) => this.addLine("user", text),
        () => {},
      );
    };
    room
      .on(RoomEvent.TrackSubscribed, (track) => {
        if (track.kind === "audio") this.players.append(track.attach());
      })
      .on(RoomEvent.TrackUnsubscribed, (track) => track.detach().forEach((each) => each.remove()))
      .on(RoomEvent.ParticipantConnected, ({ identity }) => {
        if (identity === visitor) this.noteVisitorBack();
        else void this.showColleagues();
      })
      .on(RoomEvent.ParticipantDisconnected, ({ identity }) => {
        if (!isCurrent() || room.state !== "connected") return; // it is we who are reconnecting
        if (identity === visitor) this.noteVisitorLeft();
        else void this.showColleagues();
      })
      .on(RoomEvent.Reconnecting, () => isCurrent() && this.say(strings.reconnecting))
      .on(RoomEvent.Reconnected, () => {
        if (!isCurrent()) return;
        this.say("");
        if (!room.remoteParticipants.has(visitor)) this.noteVisitorLeft();
      })
      .on(RoomEvent.Disconnected, (reason) => isCurrent() && this.noteDisconnected(reason));
    room.registerTextStreamHandler("lk.chat", addWords);
    room.registerTextStreamHandler("lk.transcription", (reader, sender) => {
      if (reader.info.attributes?.["lk.transcription_final"] === "true") addWords(reader, sender);
    });
    return room;
  }

  private noteDisconnected(reason?: DisconnectReason): void {
    const { ROOM_DELETED, ROOM_CLOSED, PARTICIPANT_REMOVED } = this.livekit.DisconnectReason;
    this.room = undefined;
    if (reason === ROOM_DELETED || reason === ROOM_CLOSED) this.noteVisitorLeft();
    else this.end(reason === PARTICIPANT_REMOVED ? strings.removed : strings.disconnected);
  }

  private noteVisitorLeft(): void {
    this.say(strings.visitorAway);
    if (this.visitorLeftAt !== undefined) return;
    this.visitorLeftAt = performance.now();
    void this.follow();
  }

  private noteVisitorBack(): void {
    clearTimeout(this.nextLook);
    this.visitorLeftAt = undefined;
    this.say(strings.visitorBack);
  }

  /** Joins the conversation's next call, if the visitor is waiting for a person there. */
  private async follow(): Promise<void> {
    try {
      const { calls } = await get<Conversation>(conversationPath(this.call));
      const [ending, next] = [calls.find(({ id }) => id === this.call)?.ending, calls.at(-1)!];
      if (ending && !MAY_BE_RELOAD.test(ending)) {
        return this.end(fill(strings.ended, { ending: inPageLanguage(ending) }));
      }
      const isWanted = next.handover === "waiting" || next.handover === "joined";
      if (next.id !== this.call && next.live && isWanted && !this.isOver) {
        await this.leaveRoom();
        await this.join(next.id);
        if (!this.isOver) this.noteVisitorBack();
      }
    } catch {
      // The next look tries again.
    }
    if (this.isOver || this.visitorLeftAt === undefined) return;
    if (performance.now() - this.visitorLeftAt > RETURN_MS) this.end(strings.visitorGone);
    else this.nextLook = setTimeout(() => void this.follow(), LOOK_MS);
  }

  private async showColleagues(): Promise<void> {
    const [room, question] = [this.room, ++this.staffQuestions];
    if (!room) return;
    const present = [...room.remoteParticipants.values()];
    const isShared = present.some(({ attributes }) => attributes["nevermute.operator"]);
    const found = isShared && colleaguesIn(this.call, room.localParticipant.identity);
    const names = found && ((await found.catch(() => "")) || strings.colleague);
    if (question !== this.staffQuestions || this.isOver) return;
    this.colleagues.textContent = names ? fill(strings.alsoHere, { names }) : "";
    this.leave.textContent = names ? strings.leave : strings.handBack;
  }

  private async toggleMute(): Promise<void> {
    const { microphone } = this;
    await (microphone.isMuted ? microphone.unmute() : microphone.mute());
    this.mute.textContent = microphone.isMuted ? strings.unmute : strings.mute;
    this.mute.classList.toggle("muted", microphone.isMuted);
  }

  private addLine(role: string, text: string): void {
    const speaker = make("b", {}, role === "user" ? strings.visitor : strings.agent);
    this.lines.append(make("li", {}, speaker, text));
    this.lines.scrollTop = this.lines.scrollHeight;
  }

  private say(news: string): void {
    this.status.textContent = news;
  }

  private async leaveRoom(): Promise<void> {
    const { room } = this;
    this.room = undefined;
    await room?.disconnect(false); // the microphone stays open for the visitor's next call
  }

  /** The panel stays, and says why. */
  private end(why: string): void {
    if (this.isOver) return;
    [this.isOver, isInCall] = [true, false];
    clearTimeout(this.nextLook);
    void this.leaveRoom();
    this.microphone.stop();
    this.say(why);
    this.title.textContent = strings.outOfCall;
    this.leave.textContent = strings.close;
    moveFocus(this.mute, this.leave);
    this.mute.hidden = this.colleagues.hidden = true;
  }

  private close(): void {
    this.end("");
    moveFocus(panel, byId("call"));
    panel.replaceChildren();
    panel.hidden = true;
  }
}
