/** Joins a live call by voice. The agent is quiet until the operator leaves. */

import type { Room } from "livekit-client";
import { button, byId, make } from "../shared/dom";
import { PageError, request } from "../shared/http";
import { strings } from "./strings";

interface Admission {
  url: string;
  token: string;
  transcript: { role: "user" | "assistant"; text: string }[];
}

const panel = byId("handover");
let current: Room | "joining" | undefined;

/** `path` is the call's route. An operator is in one call at a time. */
export async function takeOver(path: string): Promise<void> {
  if (current) throw new PageError("in_call", strings.alreadyInCall);
  current = "joining";
  try {
    current = await join(path);
  } catch (error) {
    current = undefined;
    throw error;
  }
}

async function join(path: string): Promise<Room> {
  const { createLocalAudioTrack, Room, RoomEvent } = await import("livekit-client");
  // The microphone comes first, or the agent would go quiet for someone who cannot speak.
  const microphone = await createLocalAudioTrack().catch(() => {
    throw new PageError("no_microphone", strings.needsMicrophone);
  });
  const [room, players, lines] = [new Room(), make("div"), make("ol", { role: "log" })];
  const addLine = (role: string, text: string) => {
    lines.append(
      make("li", {}, make("b", {}, role === "user" ? strings.visitor : strings.agent), text),
    );
    lines.scrollTop = lines.scrollHeight;
  };
  room
    .on(
      RoomEvent.TrackSubscribed,
      (track) => track.kind === "audio" && players.append(track.attach()),
    )
    .on(RoomEvent.Disconnected, () => {
      microphone.stop();
      if (current === room) current = undefined;
      panel.replaceChildren();
      panel.hidden = true;
    })
    .registerTextStreamHandler("lk.transcription", (reader) => {
      if (reader.info.attributes?.["lk.transcription_final"] !== "true") return;
      reader.readAll().then(
        (text) => addLine("user", text),
        () => {},
      );
    });
  room.registerTextStreamHandler("lk.chat", (reader) => {
    reader.readAll().then(
      (text) => addLine("user", text),
      () => {},
    );
  });
  try {
    const { url, token, transcript }: Admission = await (
      await request("POST", `${path}/join`)
    ).json();
    await room.connect(url, token);
    await room.localParticipant.publishTrack(microphone);
    const handBack = button(strings.handBack, () => void room.disconnect(), "primary");
    panel.replaceChildren(
      make("header", {}, make("h2", {}, strings.inCall), handBack),
      lines,
      players,
    );
    panel.hidden = false;
    for (const { role, text } of transcript) addLine(role, text);
    handBack.focus();
    return room;
  } catch (error) {
    microphone.stop();
    void room.disconnect();
    throw error;
  }
}
