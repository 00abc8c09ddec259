/** One call in a LiveKit room. */

import { RemoteAudioTrack, Room, RoomEvent, type TextStreamReader } from "livekit-client";
import { connect, type Label } from "./api";
import { Caption } from "./captions";
import { lipSync } from "./face";

export interface Listener {
  agentState(state: string): void;
  soundBlocked(blocked: boolean): void;
  ended(): void;
}

export class Call {
  readonly room = new Room();
  private readonly visitorCaptions = new Map<string, Caption>();
  private speech?: Caption;
  private nextLabel?: Label;
  private silence?: () => void;

  constructor(listener: Listener) {
    this.room
      .on(RoomEvent.TrackSubscribed, (track) => {
        if (track instanceof RemoteAudioTrack) this.play(track);
      })
      .on(RoomEvent.ParticipantAttributesChanged, (changed) => {
        const state = changed["lk.agent.state"];
        if (state) listener.agentState(state);
      })
      .on(RoomEvent.AudioPlaybackStatusChanged, (playing) => listener.soundBlocked(!playing))
      .on(RoomEvent.ParticipantDisconnected, () => void this.room.disconnect())
      .on(RoomEvent.Disconnected, () => {
        this.silence?.();
        listener.ended();
      });
    this.room.registerTextStreamHandler("lk.transcription", (reader, { identity }) => {
      const isVisitor = identity === this.room.localParticipant.identity;
      // A stream that a hang-up cuts short has shown all that it had.
      (isVisitor ? this.showVisitor(reader) : this.showAgent(reader)).catch(() => {});
    });
    this.room.registerTextStreamHandler("nevermute.model", async (reader) => {
      const label: Label = JSON.parse(await reader.readAll());
      if (this.speech) this.speech.label(label);
      else this.nextLabel = label;
    });
  }

  async join(): Promise<void> {
    const { url, token } = await connect();
    await this.room.connect(url, token);
  }

  async type(text: string): Promise<void> {
    await this.room.localParticipant.sendText(text, { topic: "lk.chat" });
  }

  private play(track: RemoteAudioTrack): void {
    this.silence?.();
    const player = document.body.appendChild(track.attach());
    const stopMouth = lipSync(track);
    this.silence = () => {
      this.silence = undefined;
      stopMouth();
      player.remove();
    };
  }

  /** Each stream holds the whole utterance so far. */
  private async showVisitor(reader: TextStreamReader): Promise<void> {
    const segment = reader.info.attributes?.["lk.segment_id"] ?? reader.info.id;
    const caption = this.visitorCaptions.get(segment) ?? new Caption("visitor");
    this.visitorCaptions.set(segment, caption);
    caption.replace(await reader.readAll());
  }

  /** One stream is one speech, a word at a time. */
  private async showAgent(reader: TextStreamReader): Promise<void> {
    const caption = (this.speech = new Caption("agent"));
    if (this.nextLabel) caption.label(this.nextLabel);
    this.nextLabel = undefined;
    try {
      for await (const text of reader) caption.append(text);
    } finally {
      if (this.speech === caption) this.speech = undefined;
    }
  }
}
