/** One visit to a LiveKit room, from joining to leaving. */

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
import { PageError } from "../shared/http";
import type { Turn } from "../shared/timeline";
import { connect, type ModelLabel } from "./api";
import { Caption } from "./captions";
import { showNotice } from "./notices";

export type CallState =
  "connecting" | "reconnecting" | "listening" | "thinking" | "lookingUp" | "speaking";

export interface CallListener {
  onState(state: CallState): void;
  onSoundBlocked(blocked: boolean): void;
  onInspectorUpdate(update: { turn?: Turn; health?: Health[] }): void;
  /** `unexpected` is true if the connection or the agent was lost, false if the agent hung up. */
  onEnded(unexpected: boolean): void;
}

type AgentEvent =
  | { type: "interrupted" | "continued" | "withdrawn" | "no_avatar" }
  | { type: "tool"; running: boolean };

const AGENT_STATE = "lk.agent.state";
const MEDIA_TIMEOUT_MS = 8000;
const AGENT_WAIT_MS = 40_000; // time for the server to replace an agent that has died
const AFTER_RECONNECT_MS = 10_000;
const EXPECTED_REASONS = [
  DisconnectReason.CLIENT_INITIATED,
  DisconnectReason.ROOM_DELETED,
  DisconnectReason.PARTICIPANT_REMOVED,
];

export class Call {
  // By default LiveKit disconnects when a navigation starts, but that may be slow or be cancelled.
  readonly room = new Room({ stopLocalTrackOnUnpublish: false, disconnectOnPageLeave: false });
  /** The captions of the visitor's unfinished turn, and of their last finished turn. */
  private interimCaption?: Caption;
  private lastFinalCaption?: Caption;
  private agentCaption?: Caption;
  private nextLabel?: ModelLabel;
  /** A resend callback for each message sent since the agent's state last changed. */
  private resends: (() => void)[] = [];
  private isJoined = false;
  private hasLeft = false;
  private hasHadAgent = false;
  private isLookingUp = false;
  private lastReconnectAt = -Infinity;
  private giveUpTimer?: number;

  constructor(
    private readonly face: Face,
    private readonly listener: CallListener,
  ) {
    const updateState = () => this.updateState();
    this.room
      .on(RoomEvent.TrackSubscribed, (track) => this.play(track))
      .on(RoomEvent.ParticipantAttributesChanged, (changed) => {
        if (changed[AGENT_STATE]) this.resends = [];
        updateState();
      })
      .on(RoomEvent.ParticipantConnected, updateState)
      .on(RoomEvent.ParticipantDisconnected, updateState)
      .on(RoomEvent.ConnectionStateChanged, updateState)
      .on(RoomEvent.AudioPlaybackStatusChanged, (playing) => listener.onSoundBlocked(!playing))
      .on(RoomEvent.Reconnecting, () => (this.lastReconnectAt = performance.now()))
      .on(RoomEvent.Reconnected, () => (this.lastReconnectAt = performance.now()))
      .on(RoomEvent.Disconnected, (reason) => this.end(this.isUnexpected(reason)));
    this.room.registerTextStreamHandler("lk.transcription", (reader, { identity }) => {
      const isVisitor = identity === this.room.localParticipant.identity;
      // A hang-up may cut a stream short. Its text is already shown, so ignore the error.
      (isVisitor ? this.showVisitorCaption(reader) : this.showAgentCaption(reader)).catch(() => {});
    });
    this.subscribe("nevermute.event", (event: AgentEvent) => this.handleEvent(event));
    this.subscribe("nevermute.inspector", listener.onInspectorUpdate);
    this.subscribe("nevermute.model", (label: ModelLabel) => {
      if (this.agentCaption) this.agentCaption.update({ label });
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
      throw new PageError(code, `${url}: ${error.message}`);
    });
    this.isJoined = true;
    this.updateState();
  }

  leave(): void {
    this.hasLeft = true;
    clearTimeout(this.giveUpTimer);
    this.agentCaption?.update({ interrupted: true });
    void this.room.disconnect();
  }

  /** A dead agent stays in the room for some seconds. If the message went to one, `resend` runs. */
  async send(text: string, picture: File | undefined, resend: () => void): Promise<void> {
    const visitor = this.room.localParticipant;
    if (picture) await visitor.sendFile(picture, { topic: "images" });
    if (!text) return;
    await visitor.sendText(text, { topic: "lk.chat" });
    this.resends.push(resend);
  }

  /** Tells the agent whether the talk button is down. The error when it is absent is ignored. */
  sendTalkState(isDown: boolean): void {
    this.rpc("talk", { down: isDown }).catch(() => {});
  }

  async rpc(method: string, payload: object = {}): Promise<string> {
    return this.room.localParticipant.performRpc({
      destinationIdentity: this.agent?.identity ?? "",
      method: `nevermute.${method}`,
      payload: JSON.stringify(payload),
    });
  }

  private get agent(): RemoteParticipant | undefined {
    return [...this.room.remoteParticipants.values()].find((each) => each.attributes[AGENT_STATE]);
  }

  private updateState(): void {
    if (!this.isJoined || this.hasLeft) return;
    clearTimeout(this.giveUpTimer);
    const state = this.isLive ? this.agent?.attributes[AGENT_STATE] : undefined;
    if (state === "listening" || state === "thinking" || state === "speaking") {
      this.hasHadAgent = true;
      this.listener.onState(this.isLookingUp && state !== "listening" ? "lookingUp" : state);
    } else {
      this.isLookingUp = false;
      this.listener.onState(this.hasHadAgent ? "reconnecting" : "connecting");
      this.giveUpTimer = setTimeout(() => this.end(true), AGENT_WAIT_MS);
      if (!this.agent) for (const resend of this.resends.splice(0)) resend();
    }
  }

  /** To reconnect, LiveKit may leave and rejoin the room. The agent treats that as a hang-up. */
  private isUnexpected(reason: DisconnectReason | undefined): boolean {
    const justReconnected = performance.now() - this.lastReconnectAt < AFTER_RECONNECT_MS;
    return !EXPECTED_REASONS.includes(reason!) || justReconnected;
  }

  private end(unexpected: boolean): void {
    if (!this.isJoined || this.hasLeft) return;
    this.leave();
    this.listener.onEnded(unexpected);
  }

  private handleEvent(event: AgentEvent): void {
    if (event.type === "interrupted") Caption.latest("agent")?.update({ interrupted: true });
    if (event.type === "continued") this.lastFinalCaption?.removeWithReply();
    if (event.type === "withdrawn") this.takeInterimCaption()?.remove();
    if (event.type === "no_avatar") showNotice("face", new PageError("no_avatar"));
    if (event.type === "tool") this.isLookingUp = event.running;
    this.updateState();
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

  private subscribe<Message>(topic: string, onMessage: (message: Message) => void): void {
    this.room.registerTextStreamHandler(topic, (reader) => {
      reader.readAll().then(
        (text) => onMessage(JSON.parse(text)),
        () => {},
      );
    });
  }

  /** Each stream holds the whole text of the turn so far. */
  private async showVisitorCaption(reader: TextStreamReader): Promise<void> {
    const caption = (this.interimCaption ??= new Caption({ speaker: "visitor", text: "" }));
    if (reader.info.attributes?.["lk.transcription_final"] === "true") {
      this.lastFinalCaption = this.takeInterimCaption();
    }
    caption.update({ text: await reader.readAll() });
  }

  private takeInterimCaption(): Caption | undefined {
    const caption = this.interimCaption;
    this.interimCaption = undefined;
    return caption;
  }

  /** Each stream holds one utterance, and delivers it a word at a time. */
  private async showAgentCaption(reader: TextStreamReader): Promise<void> {
    const caption = new Caption({ speaker: "agent", text: "", label: this.nextLabel });
    [this.agentCaption, this.nextLabel] = [caption, undefined];
    try {
      for await (const text of reader) caption.append(text);
    } catch {
      caption.update({ interrupted: true });
    }
    if (this.agentCaption === caption) this.agentCaption = undefined;
  }
}
