/** One stay in one LiveKit room. */

import {
  DisconnectReason,
  RemoteVideoTrack,
  Room,
  RoomEvent,
  type RemoteParticipant,
  type RemoteTrack,
  type TextStreamReader,
} from "livekit-client";
import type { Face } from "../face/index";
import type { Health } from "../shared/health";
import { Problem } from "../shared/http";
import type { Turn } from "../shared/timeline";
import { connect, type Label } from "./api";
import { Caption } from "./captions";
import { explain } from "./notices";

export type State =
  "connecting" | "reconnecting" | "listening" | "thinking" | "lookingUp" | "speaking";

export interface Listener {
  state(state: State): void;
  soundBlocked(blocked: boolean): void;
  inspected(news: { turn?: Turn; health?: Health[] }): void;
  /** `byAccident` is true if the network dropped it, and false if the agent ended it. */
  ended(byAccident: boolean): void;
}

type AgentEvent =
  | { type: "interrupted" | "continued" | "withdrawn" | "no_avatar" }
  | { type: "tool"; running: boolean };

const AGENT_STATE = "lk.agent.state";
const MEDIA_TIMEOUT_MS = 8000;
const TAKEOVER_MS = 40_000; // for the server to replace an agent that has died
const SETTLING_MS = 10_000;
const ON_PURPOSE = [
  DisconnectReason.CLIENT_INITIATED,
  DisconnectReason.ROOM_DELETED,
  DisconnectReason.PARTICIPANT_REMOVED,
];

export class Call {
  // LiveKit would leave as soon as a navigation begins, though it may be slow or come to nothing.
  readonly room = new Room({ stopLocalTrackOnUnpublish: false, disconnectOnPageLeave: false });
  /** The visitor's words while they speak, and the last turn that they finished. */
  private liveCaption?: Caption;
  private lastTurn?: Caption;
  private speech?: Caption;
  private nextLabel?: Label;
  /** One for each message since the agent's last sign of life. */
  private resends: (() => void)[] = [];
  private isJoined = false;
  private hasLeft = false;
  private hasHadAgent = false;
  private isLookingUp = false;
  private unsteadyAt = -Infinity;
  private givingUp?: number;

  constructor(
    private readonly face: Face,
    private readonly listener: Listener,
  ) {
    const refresh = () => this.refresh();
    this.room
      .on(RoomEvent.TrackSubscribed, (track) => this.play(track))
      .on(RoomEvent.ParticipantAttributesChanged, (changed) => {
        if (changed[AGENT_STATE]) this.resends = [];
        refresh();
      })
      .on(RoomEvent.ParticipantConnected, refresh)
      .on(RoomEvent.ParticipantDisconnected, refresh)
      .on(RoomEvent.ConnectionStateChanged, refresh)
      .on(RoomEvent.AudioPlaybackStatusChanged, (playing) => listener.soundBlocked(!playing))
      .on(RoomEvent.Reconnecting, () => (this.unsteadyAt = performance.now()))
      .on(RoomEvent.Reconnected, () => (this.unsteadyAt = performance.now()))
      .on(RoomEvent.Disconnected, (reason) => this.end(this.isAccident(reason)));
    this.room.registerTextStreamHandler("lk.transcription", (reader, { identity }) => {
      const isVisitor = identity === this.room.localParticipant.identity;
      // A stream that a hang-up cuts short has shown all that it had.
      (isVisitor ? this.showVisitor(reader) : this.showAgent(reader)).catch(() => {});
    });
    this.subscribe("nevermute.event", (event: AgentEvent) => this.note(event));
    this.subscribe("nevermute.inspector", listener.inspected);
    this.subscribe("nevermute.model", (label: Label) => {
      if (this.speech) this.speech.update({ label });
      else this.nextLabel = label;
    });
  }

  get isLive(): boolean {
    return this.isJoined && this.room.state === "connected" && this.agent !== undefined;
  }

  async join(): Promise<void> {
    const { url, token } = await connect();
    if (this.hasLeft) return;
    let code = "no_signalling";
    this.room.once(RoomEvent.SignalConnected, () => (code = "no_media"));
    const options = { peerConnectionTimeout: MEDIA_TIMEOUT_MS, maxRetries: 0 };
    await this.room.connect(url, token, options).catch((error) => {
      throw new Problem(code, `${url}: ${error.message}`);
    });
    this.isJoined = true;
    this.refresh();
  }

  leave(): void {
    this.hasLeft = true;
    clearTimeout(this.givingUp);
    this.speech?.update({ interrupted: true });
    void this.room.disconnect();
  }

  /** A dead agent seems present for some seconds. `resend` is called if it turns out so. */
  async send(text: string, picture: File | undefined, resend: () => void): Promise<void> {
    const visitor = this.room.localParticipant;
    if (picture) await visitor.sendFile(picture, { topic: "images" });
    if (!text) return;
    await visitor.sendText(text, { topic: "lk.chat" });
    this.resends.push(resend);
  }

  /** With no agent, there is nobody to tell. */
  talk(isDown: boolean): void {
    this.ask("talk", { down: isDown }).catch(() => {});
  }

  async ask(method: string, payload: object = {}): Promise<string> {
    return this.room.localParticipant.performRpc({
      destinationIdentity: this.agent?.identity ?? "",
      method: `nevermute.${method}`,
      payload: JSON.stringify(payload),
    });
  }

  private get agent(): RemoteParticipant | undefined {
    return [...this.room.remoteParticipants.values()].find((each) => each.attributes[AGENT_STATE]);
  }

  private refresh(): void {
    if (!this.isJoined || this.hasLeft) return;
    clearTimeout(this.givingUp);
    const state = this.isLive ? this.agent?.attributes[AGENT_STATE] : undefined;
    if (state === "listening" || state === "thinking" || state === "speaking") {
      this.hasHadAgent = true;
      this.listener.state(this.isLookingUp && state !== "listening" ? "lookingUp" : state);
    } else {
      this.isLookingUp = false;
      this.listener.state(this.hasHadAgent ? "reconnecting" : "connecting");
      this.givingUp = setTimeout(() => this.end(true), TAKEOVER_MS);
      if (!this.agent) for (const resend of this.resends.splice(0)) resend();
    }
  }

  /** LiveKit may leave the room in order to rejoin it, which the agent takes for a hang-up. */
  private isAccident(reason: DisconnectReason | undefined): boolean {
    return !ON_PURPOSE.includes(reason!) || performance.now() - this.unsteadyAt < SETTLING_MS;
  }

  private end(byAccident: boolean): void {
    if (!this.isJoined || this.hasLeft) return;
    this.leave();
    this.listener.ended(byAccident);
  }

  private note(event: AgentEvent): void {
    if (event.type === "interrupted") Caption.latest("agent")?.update({ interrupted: true });
    if (event.type === "continued") this.lastTurn?.removeWithReply();
    if (event.type === "withdrawn") this.takeLiveCaption()?.remove();
    if (event.type === "no_avatar") explain("face", new Problem("no_avatar"));
    if (event.type === "tool") this.isLookingUp = event.running;
    this.refresh();
  }

  private play(track: RemoteTrack): void {
    const player = track.attach();
    const isVideo = track instanceof RemoteVideoTrack;
    if (isVideo) this.face.showVideo(player as HTMLVideoElement);
    else {
      document.body.append(player);
      this.face.follow(track.mediaStreamTrack);
    }
    const stop = (stopped: RemoteTrack) => {
      if (stopped !== track) return;
      this.room.off(RoomEvent.TrackUnsubscribed, stop);
      if (isVideo) this.face.showVideo(undefined);
      else player.remove();
      if (!document.querySelector("audio")) this.face.follow(undefined);
    };
    this.room.on(RoomEvent.TrackUnsubscribed, stop);
  }

  private subscribe<News>(topic: string, use: (news: News) => void): void {
    this.room.registerTextStreamHandler(topic, (reader) => {
      reader.readAll().then(
        (text) => use(JSON.parse(text)),
        () => {},
      );
    });
  }

  /** Each stream holds the whole turn so far. */
  private async showVisitor(reader: TextStreamReader): Promise<void> {
    const caption = (this.liveCaption ??= new Caption({ speaker: "visitor", text: "" }));
    if (reader.info.attributes?.["lk.transcription_final"] === "true") {
      this.lastTurn = this.takeLiveCaption();
    }
    caption.update({ text: await reader.readAll() });
  }

  private takeLiveCaption(): Caption | undefined {
    const caption = this.liveCaption;
    this.liveCaption = undefined;
    return caption;
  }

  /** One stream is one speech, a word at a time. */
  private async showAgent(reader: TextStreamReader): Promise<void> {
    const caption = new Caption({ speaker: "agent", text: "", label: this.nextLabel });
    [this.speech, this.nextLabel] = [caption, undefined];
    try {
      for await (const text of reader) caption.append(text);
    } catch {
      caption.update({ interrupted: true });
    }
    if (this.speech === caption) this.speech = undefined;
  }
}
