/** The visitor's microphone: which one, how loud, and whether it is muted. */

import {
  createAudioAnalyser,
  createLocalAudioTrack,
  TrackEvent,
  type LocalAudioTrack,
  type Room,
} from "livekit-client";
import { byId, make, passFocus } from "../shared/dom";
import { Problem } from "../shared/http";
import { recall, remember } from "../shared/memory";
import { dismiss, explain } from "./notices";
import { settings } from "./settings";
import { TalkButton } from "./talk-button";
import { words } from "./words";

const MUTED = `${settings.project}.muted`;
const METER_MS = 80;
const METER_GAIN = 6;

const panel = byId("microphone");
const muteButton = byId<HTMLButtonElement>("mute");
const choice = byId<HTMLSelectElement>("device");

/** By the page that frames this one. Only Chromium tells. */
function isWithheld(): boolean {
  const { featurePolicy } = document as { featurePolicy?: { allowsFeature(_: string): boolean } };
  return featurePolicy?.allowsFeature("microphone") === false;
}

/** It stays open from room to room, so that a reconnection does not ask for it again. */
export class Microphone {
  private track?: LocalAudioTrack;
  private room?: Room;
  private wanted?: symbol;
  private stopMeter?: () => void;
  private readonly talkButton?: TalkButton;

  /** `talking` follows the button, if the project is push-to-talk. */
  constructor(talking: (isDown: boolean) => void) {
    if (settings.pushToTalk) {
      muteButton.hidden = true;
      this.talkButton = new TalkButton((isDown) => {
        this.followTalkButton();
        talking(isDown);
      });
    }
    muteButton.onclick = () => void this.setMuted(!this.track?.isMuted);
    choice.onchange = () => {
      remember("microphone", choice.value);
      this.track?.setDeviceId({ exact: choice.value }).catch((error) => this.complain(error));
    };
    navigator.mediaDevices?.addEventListener("devicechange", () => void this.listDevices());
  }

  async open(): Promise<void> {
    const wanted = (this.wanted = Symbol());
    dismiss("microphone");
    if (!isSecureContext) return explain("microphone", new Problem("insecure"));
    if (isWithheld()) return explain("microphone", new Problem("not_delegated"));
    try {
      const track = await createLocalAudioTrack({ deviceId: recall<string>("microphone") });
      if (this.wanted !== wanted) return track.stop(); // they hung up before they allowed it
      this.track?.stop();
      this.track = track.on(TrackEvent.Restarted, () => {
        this.followTalkButton();
        this.startMeter();
      });
      await this.setMuted(!this.talkButton && (recall<boolean>(MUTED) ?? false));
      this.followTalkButton();
      this.startMeter();
      panel.hidden = false;
      await Promise.all([this.listDevices(), this.publishTo(this.room)]);
    } catch (error) {
      if (this.wanted === wanted) this.complain(error);
    }
  }

  async publishTo(room: Room | undefined): Promise<void> {
    this.room = room;
    if (this.track) await room?.localParticipant.publishTrack(this.track);
  }

  close(): void {
    this.talkButton?.set(false);
    this.stopMeter?.();
    this.track?.stop();
    this.track = this.room = this.wanted = this.stopMeter = undefined;
    passFocus(panel, byId("call"));
    panel.hidden = true;
  }

  /** Not part of closing, since a page that is being reloaded hangs up too. */
  forgetMute(): void {
    remember(MUTED, false);
  }

  private async setMuted(muted: boolean): Promise<void> {
    await (muted ? this.track?.mute() : this.track?.unmute());
    muteButton.ariaPressed = String(muted);
    remember(MUTED, muted); // a reload must not open it behind their back
  }

  /** Only silence is sent while it is up. Muting would take too long to undo. */
  private followTalkButton(): void {
    if (this.track && this.talkButton) this.track.mediaStreamTrack.enabled = this.talkButton.isDown;
  }

  private async listDevices(): Promise<void> {
    const devices = await navigator.mediaDevices.enumerateDevices();
    const options = devices
      .filter(({ kind }) => kind === "audioinput")
      .map(({ deviceId, label }) => make("option", { value: deviceId }, label || words.microphone));
    choice.replaceChildren(...options);
    const current = this.track?.mediaStreamTrack.getSettings().deviceId;
    choice.selectedIndex = Math.max(
      0,
      options.findIndex(({ value }) => value === current),
    );
  }

  private startMeter(): void {
    this.stopMeter?.();
    const { analyser, cleanup } = createAudioAnalyser(this.track!, { fftSize: 2048 });
    const samples = new Float32Array(analyser.fftSize);
    const timer = setInterval(() => {
      analyser.getFloatTimeDomainData(samples);
      const loudness = Math.hypot(...samples) / Math.sqrt(samples.length);
      byId("level").style.scale = `1 ${Math.min(1, METER_GAIN * loudness).toFixed(2)}`;
    }, METER_MS);
    this.stopMeter = () => {
      clearInterval(timer);
      void cleanup();
    };
  }

  private complain(error: unknown): void {
    const { name, message } = error as Error;
    const code = ["NotAllowedError", "NotFoundError"].includes(name) ? name : "no_microphone";
    explain("microphone", new Problem(code, message), () => void this.open());
    byId("text").focus();
  }
}
