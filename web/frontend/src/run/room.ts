/** One visit to a LiveKit room, from joining to leaving. */

import {
  DisconnectReason,
  RemoteVideoTrack,
  Room,
  RoomEvent,
  type LocalAudioTrack,
  type RemoteParticipant,
  type RemoteTrack,
  type TextStreamReader,
} from "livekit-client";
import type { Face } from "../face/index";
import type { Health } from "../shared/health";
import { PageError } from "../shared/http";
import type { Turn } from "../shared/timeline";
import { connect, type ModelLabel } from "./api";
import type { Activity } from "./call-state";
import { Caption } from "./captions";
import type { Card } from "./cards";
import { agreeWith, type HistoryMessage } from "./history";
import { dismiss, showNotice } from "./notices";
import type { Message } from "./outbox";
import type { PendingPictures } from "./pictures";
import { closeProposal, showProposal, type Proposal } from "./proposal";

export interface InspectorUpdate {
  turn?: Turn;
  health?: Health[];
}

/** Nothing is reported after `leave`. */
interface RoomListener {
  /** Undefined while the connection is down, or nobody is there to answer. */
  onActivity(activity: Activity | undefined): void;
  onSoundBlocked(blocked: boolean): void;
  onInspectorUpdate(update: InspectorUpdate): void;
  /** The agent is hearing the visitor's words. */
  onSpeech(): void;
  /** The other side has hung up. */
  onClosed(): void;
  onLost(): void;
  /** The server has stopped replacing agents that die. */
  onGivenUp(): void;
}

type AgentEvent =
  | { type: "interrupted" | "continued" | "withdrawn" | "answering" | "lost" }
  | { type: "no_avatar" | "no_voice" }
  | { type: "tool"; running: boolean }
  | { type: "card"; card: Card }
  | { type: "received" | "refused"; id: string }
  | ({ type: "confirm" } & (Proposal | { id: null }))
  | { type: "history"; messages: HistoryMessage[] };

/** It is "lost" if the agent or the connection went first, and "none" if it took too long. */
type Receipt = "received" | "refused" | "lost" | "none";

const AGENT_STATE = "lk.agent.state";
const SERVING = "nevermute.serving"; // until it is set, the agent drops the visitor's text
const HANDOVER = "nevermute.handover";
const OPERATOR = "nevermute.operator";
const MESSAGE_ID = "nevermute.id";
const RECEIPT_MS = 30_000; // the agent waits this long for a picture
const MEDIA_TIMEOUT_MS = 8000;
const AFTER_RECONNECT_MS = 10_000;
const TYPING_REPORT_MS = 2000;
const EXPECTED_REASONS = [
  DisconnectReason.CLIENT_INITIATED,
  DisconnectReason.ROOM_DELETED,
  DisconnectReason.PARTICIPANT_REMOVED,
];

const isOperator = ({ attributes }: RemoteParticipant) => Boolean(attributes[OPERATOR]);

export class CallRoom {
  // By default LiveKit disconnects when a navigation starts, but that may be slow or be cancelled.
  private readonly room = new Room({
    stopLocalTrackOnUnpublish: false,
    disconnectOnPageLeave: false,
  });
  /** The captions of the visitor's unfinished turn, and of their last finished turn. */
  private interimCaption?: Caption;
  private lastFinalCaption?: Caption;
  private agentCaption?: Caption;
  private nextLabel?: ModelLabel;
  /** What has been sent, and has no receipt yet. The outbox sends one thing at a time. */
  private awaited?: { id: string; settle(receipt: Receipt): void };
  private microphone?: LocalAudioTrack;
  private readonly leaving = new AbortController();
  private isLookingUp = false;
  private hasNoVoice = false;
  private lastReconnectAt = -Infinity;
  private lastTypingAt = -Infinity;
  /** The agent that has been sent the pending pictures. */
  private knownAgent?: RemoteParticipant;

  constructor(
    private readonly face: Face,
    private readonly pictures: PendingPictures,
    private readonly listener: RoomListener,
  ) {
    const report = () => this.reportActivity();
    this.room
      .on(RoomEvent.TrackSubscribed, (track, _, sender) => this.play(track, sender))
      .on(RoomEvent.ParticipantAttributesChanged, (changed) => {
        if (changed[AGENT_STATE] === "listening") pictures.noteAnswerEnded();
        report();
      })
      .on(RoomEvent.ParticipantConnected, report)
      .on(RoomEvent.ParticipantDisconnected, report)
      .on(RoomEvent.ConnectionStateChanged, report)
      .on(RoomEvent.AudioPlaybackStatusChanged, (isPlaying) => {
        if (!this.hasLeft) listener.onSoundBlocked(!isPlaying);
      })
      .on(RoomEvent.DataReceived, (data, sender, _, topic) => {
        if (sender || topic !== "nevermute.event" || this.hasLeft) return; // only the server's
        this.handleEvent(JSON.parse(new TextDecoder().decode(data)));
      })
      .on(RoomEvent.Reconnecting, () => (this.lastReconnectAt = performance.now()))
      .on(RoomEvent.Reconnected, () => (this.lastReconnectAt = performance.now()));
    this.room.registerTextStreamHandler("lk.transcription", (reader, { identity }) => {
      if (this.hasLeft) return;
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

  async join(isResuming: boolean): Promise<void> {
    const { url, token } = await connect(isResuming, this.leaving.signal);
    let code = "no_signalling";
    this.room.once(RoomEvent.SignalConnected, () => (code = "no_media"));
    const options = { peerConnectionTimeout: MEDIA_TIMEOUT_MS, maxRetries: 0 };
    await this.room.connect(url, token, options).catch((error) => {
      throw new PageError(code, `${url}: ${error.message}`);
    });
    this.room.once(RoomEvent.Disconnected, (reason) => this.reportEnd(reason));
    this.reportActivity();
  }

  leave(): void {
    this.leaving.abort();
    this.awaited?.settle("lost");
    this.noteAgentGone();
    const stopTracks = false; // the next room uses the same microphone
    void this.room.disconnect(stopTracks);
  }

  async publish(microphone: LocalAudioTrack): Promise<void> {
    const [visitor, previous] = [this.room.localParticipant, this.microphone];
    if (microphone === previous) return;
    this.microphone = microphone;
    if (previous) await visitor.unpublishTrack(previous);
    await visitor.publishTrack(microphone);
  }

  async turnSoundOn(): Promise<void> {
    try {
      await this.room.startAudio();
      if (!this.handover) await this.rpc("greet");
    } catch {
      // Either sound is still blocked and the button stays, or the agent has not greeted yet.
    }
  }

  /** The text waits for its picture's receipt, so that it is never answered without it. */
  async send({ id, text, picture }: Message): Promise<Receipt> {
    if (picture) {
      const receipt = await this.sendStream(text ? `${id}-picture` : id, picture.file);
      if (receipt === "received") this.pictures.add(picture.file);
      if (receipt !== "received" || !text) return receipt;
    }
    const receipt = await this.sendStream(id, text);
    if (picture && receipt !== "received") this.pictures.delete(picture.file); // they go together
    return receipt;
  }

  /** Tells the agent that the visitor is still there. The error when it is absent is ignored. */
  sendTyping(): void {
    if (performance.now() - this.lastTypingAt < TYPING_REPORT_MS) return;
    this.lastTypingAt = performance.now();
    this.rpc("typing").catch(() => {});
  }

  /** Tells the agent whether the talk button is down. The error when it is absent is ignored. */
  sendTalkState(isDown: boolean): void {
    this.rpc("talk", { down: isDown }).catch(() => {});
  }

  async rpc(method: string, payload: object = {}): Promise<string> {
    // With no connection, LiveKit also rejects a promise of its own that nobody can catch.
    if (!this.agent || this.room.state !== "connected") throw new Error("no agent is connected");
    return this.room.localParticipant.performRpc({
      destinationIdentity: this.agent.identity,
      method: `nevermute.${method}`,
      payload: JSON.stringify(payload),
    });
  }

  private get hasLeft(): boolean {
    return this.leaving.signal.aborted;
  }

  /** The newest, since a dead agent may still be listed. */
  private get agent(): RemoteParticipant | undefined {
    const everyone = [...this.room.remoteParticipants.values()];
    return everyone.findLast((each) => each.attributes[SERVING] && !isOperator(each));
  }

  /** A person in the room keeps the call alive, even with no agent. */
  private get handover(): "waiting" | "joined" | undefined {
    if ([...this.room.remoteParticipants.values()].some(isOperator)) return "joined";
    return this.agent?.attributes[HANDOVER] === "waiting" ? "waiting" : undefined;
  }

  private get agentActivity(): Activity | undefined {
    const state = this.agent?.attributes[AGENT_STATE];
    if (state === "speaking" && this.hasNoVoice && !this.isLookingUp) return "writing";
    if (state === "thinking" || state === "speaking") return this.isLookingUp ? "lookingUp" : state;
    return state === "listening" ? state : undefined;
  }

  private reportActivity(): void {
    if (this.hasLeft) return;
    const isConnected = this.room.state === "connected";
    this.listener.onActivity(isConnected ? (this.handover ?? this.agentActivity) : undefined);
    if (!isConnected) this.awaited?.settle("lost");
    else if (this.agent !== this.knownAgent) this.handleAgentChange();
  }

  /** Repeats whatever the last agent may not have passed on. */
  private handleAgentChange(): void {
    if (this.knownAgent) this.noteAgentGone();
    this.knownAgent = this.agent;
    this.isLookingUp = false;
    this.pictures.noteAgentLost();
    this.awaited?.settle("lost");
    if (!this.agent) return;
    // If one fails, the agent answers from its summary of the picture.
    for (const picture of this.pictures.all()) this.sendPicture(picture).catch(() => {});
  }

  private sendStream(id: string, content: string | File): Promise<Receipt> {
    const attributes = { [MESSAGE_ID]: id };
    const sent =
      typeof content === "string"
        ? this.room.localParticipant.sendText(content, { topic: "lk.chat", attributes })
        : this.sendPicture(content, attributes);
    return new Promise((settle) => {
      this.awaited = { id, settle };
      setTimeout(settle, RECEIPT_MS, "none");
      sent.then(
        () => this.agent || settle("received"), // only a person is there, and they send no receipt
        () => settle("none"),
      );
    });
  }

  private async sendPicture(picture: File, attributes?: Record<string, string>): Promise<void> {
    const options = { topic: "images", mimeType: picture.type, attributes, compress: false };
    await this.room.localParticipant.sendBytes(new Uint8Array(await picture.arrayBuffer()), options);
  }

  private noteAgentGone(): void {
    if (this.knownAgent) closeProposal(); // the next agent sends it again
    this.takeInterimCaption()?.cutShort();
    this.agentCaption?.cutShort();
    this.agentCaption = undefined;
  }

  /** To reconnect, LiveKit may leave and rejoin the room. The agent treats that as a hang-up. */
  private reportEnd(reason: DisconnectReason | undefined): void {
    if (this.hasLeft) return;
    const justReconnected = performance.now() - this.lastReconnectAt < AFTER_RECONNECT_MS;
    if (EXPECTED_REASONS.includes(reason!) && !justReconnected) this.listener.onClosed();
    else this.listener.onLost();
  }

  private handleEvent(event: AgentEvent): void {
    if (event.type === "lost") return this.listener.onGivenUp();
    if (event.type === "answering") this.pictures.noteAnswerBegan();
    if (event.type === "interrupted") Caption.latest("agent")?.update({ interrupted: true });
    if (event.type === "continued") this.lastFinalCaption?.removeWithReply();
    if (event.type === "withdrawn") this.takeInterimCaption()?.remove();
    if (event.type === "no_avatar") showNotice("face", new PageError("no_avatar"));
    if (event.type === "no_voice") showNotice("call", new PageError("no_voice"));
    if (event.type === "answering") dismiss("call"); // a voice may work again
    if (event.type === "no_voice" || event.type === "answering") {
      this.hasNoVoice = event.type === "no_voice";
    }
    if (event.type === "tool") this.isLookingUp = event.running;
    if (event.type === "card") Caption.forCard(event.card);
    if (event.type === "history") agreeWith(event.messages);
    if (event.type === "received") Caption.noteReceived(event.id);
    if (event.type === "received" || event.type === "refused") {
      if (event.id === this.awaited?.id) this.awaited.settle(event.type);
    }
    if (event.type === "confirm") {
      if (event.id === null) closeProposal();
      else showProposal(event, "room");
    }
    this.reportActivity();
  }

  private play(track: RemoteTrack, sender: RemoteParticipant): void {
    const player = track.attach();
    const isVideo = track instanceof RemoteVideoTrack;
    const movesLips = !isVideo && !isOperator(sender);
    if (isVideo) this.face.showVideo(player as HTMLVideoElement);
    else document.body.append(player);
    if (movesLips) {
      player.className = "agent";
      this.face.follow(track.mediaStreamTrack);
    }
    const stop = (stopped: RemoteTrack) => {
      if (stopped !== track) return;
      this.room.off(RoomEvent.TrackUnsubscribed, stop);
      if (isVideo) this.face.showVideo(undefined);
      else player.remove();
      if (!document.querySelector("audio.agent")) this.face.follow(undefined);
    };
    this.room.on(RoomEvent.TrackUnsubscribed, stop);
  }

  private subscribe<Message>(topic: string, onMessage: (message: Message) => void): void {
    this.room.registerTextStreamHandler(topic, (reader) => {
      reader.readAll().then(
        (text) => this.hasLeft || onMessage(JSON.parse(text)),
        () => {},
      );
    });
  }

  /** Each stream holds the whole text of the turn so far. */
  private async showVisitorCaption(reader: TextStreamReader): Promise<void> {
    const isPartial = reader.info.attributes?.["lk.transcription_final"] !== "true";
    if (!this.interimCaption) this.listener.onSpeech();
    const caption = (this.interimCaption ??= new Caption({ speaker: "visitor", text: "" }));
    if (!isPartial) this.lastFinalCaption = this.takeInterimCaption();
    caption.update({ text: await reader.readAll(), isPartial });
  }

  private takeInterimCaption(): Caption | undefined {
    const caption = this.interimCaption;
    this.interimCaption = undefined;
    return caption;
  }

  /** Each stream holds one utterance, and delivers it a word at a time. */
  private async showAgentCaption(reader: TextStreamReader): Promise<void> {
    const label = this.nextLabel;
    const caption = new Caption({ speaker: "agent", text: "", label, isPartial: true });
    [this.agentCaption, this.nextLabel] = [caption, undefined];
    try {
      for await (const text of reader) caption.append(text);
      caption.update({ isPartial: false });
    } catch {
      caption.cutShort();
    }
    if (this.agentCaption === caption) this.agentCaption = undefined;
  }
}
