/** The visitor's microphone: device selection, level meter and mute. */

import {
  createAudioAnalyser,
  createLocalAudioTrack,
  TrackEvent,
  type LocalAudioTrack,
  type Room,
} from "livekit-client";
import { byId, make, moveFocus } from "../shared/dom";
import { PageError } from "../shared/http";
import { readStored, writeStored } from "../shared/session-storage";
import { dismiss, showNotice } from "./notices";
import { settings } from "./settings";
import { strings } from "./strings";
import { TalkButton } from "./talk-button";

const MUTED_KEY = `${settings.project}.muted`;
const METER_MS = 80;
const METER_GAIN = 6;

const panel = byId("microphone");
const muteButton = byId<HTMLButtonElement>("mute");
const deviceList = byId<HTMLSelectElement>("device");

/** Whether the page that embeds this one blocks the microphone. Only Chromium reports it. */
function isBlockedByParentPage(): boolean {
  const { featurePolicy } = document as { featurePolicy?: { allowsFeature(_: string): boolean } };
  return featurePolicy?.allowsFeature("microphone") === false;
}

/** Stays open across rooms, so that a reconnection does not ask for permission again. */
export class Microphone {
  private track?: LocalAudioTrack;
  private room?: Room;
  private attempt?: symbol;
  private stopMeter?: () => void;
  private readonly talkButton?: TalkButton;

  /** In a push-to-talk project, `onTalk` is called when the button is pressed or released. */
  constructor(onTalk: (isDown: boolean) => void) {
    if (settings.pushToTalk) {
      muteButton.hidden = true;
      this.talkButton = new TalkButton((isDown) => {
        this.applyTalkButton();
        onTalk(isDown);
      });
    }
    muteButton.onclick = () => void this.setMuted(!this.track?.isMuted);
    deviceList.onchange = () => {
      writeStored("microphone", deviceList.value);
      this.track?.setDeviceId({ exact: deviceList.value }).catch((error) => this.showError(error));
    };
    navigator.mediaDevices?.addEventListener("devicechange", () => void this.listDevices());
  }

  async open(): Promise<void> {
    const attempt = (this.attempt = Symbol());
    dismiss("microphone");
    if (!isSecureContext) return showNotice("microphone", new PageError("insecure"));
    if (isBlockedByParentPage()) return showNotice("microphone", new PageError("not_delegated"));
    try {
      const track = await createLocalAudioTrack({ deviceId: readStored<string>("microphone") });
      if (this.attempt !== attempt) return track.stop(); // hung up during the permission prompt
      this.track?.stop();
      this.track = track.on(TrackEvent.Restarted, () => {
        this.applyTalkButton();
        this.startMeter();
      });
      await this.setMuted(!this.talkButton && (readStored<boolean>(MUTED_KEY) ?? false));
      this.applyTalkButton();
      this.startMeter();
      panel.hidden = false;
      await Promise.all([this.listDevices(), this.publishTo(this.room)]);
    } catch (error) {
      if (this.attempt === attempt) this.showError(error);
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
    this.track = this.room = this.attempt = this.stopMeter = undefined;
    moveFocus(panel, byId("call"));
    panel.hidden = true;
  }

  /** Separate from `close`, because a reload also closes the microphone and must keep the mute. */
  clearStoredMute(): void {
    writeStored(MUTED_KEY, false);
  }

  private async setMuted(muted: boolean): Promise<void> {
    await (muted ? this.track?.mute() : this.track?.unmute());
    muteButton.ariaPressed = String(muted);
    writeStored(MUTED_KEY, muted); // a reload must not unmute the microphone
  }

  /** Sends silence while the button is up. It does not mute, because unmuting is too slow. */
  private applyTalkButton(): void {
    if (this.track && this.talkButton) this.track.mediaStreamTrack.enabled = this.talkButton.isDown;
  }

  private async listDevices(): Promise<void> {
    const devices = await navigator.mediaDevices.enumerateDevices();
    const options = devices
      .filter(({ kind }) => kind === "audioinput")
      .map(({ deviceId: value, label }) => make("option", { value }, label || strings.microphone));
    deviceList.replaceChildren(...options);
    const current = this.track?.mediaStreamTrack.getSettings().deviceId;
    deviceList.selectedIndex = Math.max(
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

  private showError(error: unknown): void {
    const { name, message } = error as Error;
    const code = ["NotAllowedError", "NotFoundError"].includes(name) ? name : "no_microphone";
    showNotice("microphone", new PageError(code, message), () => void this.open());
    byId("text").focus();
  }
}
