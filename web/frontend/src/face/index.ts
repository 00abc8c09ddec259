/** The face on the page: a portrait, a 3D avatar or a plugin's video, and what moves it. */

import { loadAvatar } from "./avatar/load";
import { Pace } from "./avatar/pace";
import { AvatarError, type Trouble } from "./avatar/trouble";
import { Lips } from "./lips";
import { Motion } from "./motion";
import { LOOKS, Portrait, type Look } from "./portrait/index";
import { CLOSED, type Drawing, type Mood } from "./pose";

export type { Mood, Trouble };

export interface FaceSettings {
  /** The portrait, which also stands in for an avatar that is loading or has failed. */
  look: string;
  /** The URL of a 3D avatar. */
  glb?: string;
}

export class Face {
  mood: Mood = "idle";

  private readonly motion = new Motion();
  private readonly pace = new Pace();
  private readonly portrait: Drawing;
  private avatar?: Drawing;
  private video?: HTMLVideoElement;
  private lips?: Lips;
  private muted = false;

  constructor(
    private readonly stage: HTMLElement,
    { look, glb }: FaceSettings,
    private readonly onTrouble: (trouble: Trouble, detail: string) => void,
  ) {
    this.portrait = new Portrait(Object.hasOwn(LOOKS, look) ? (look as Look) : "mei");
    this.show();
    this.animate();
    if (glb) void this.bringAvatar(glb);
  }

  /** Moves the lips with a track that an <audio> element is playing. Undefined closes them. */
  follow(track: MediaStreamTrack | undefined): void {
    if (track === this.lips?.track) return;
    this.lips?.stop();
    this.lips = track && new Lips(track);
  }

  /** Keeps the lips still while the browser blocks playback. */
  mute(muted: boolean): void {
    this.muted = muted;
    if (!muted) this.lips?.wake();
  }

  /** Puts an avatar plugin's video in the face's place, until it is called with undefined. */
  showVideo(video: HTMLVideoElement | undefined): void {
    this.video = video;
    this.show();
  }

  private async bringAvatar(url: string): Promise<void> {
    try {
      this.avatar = await loadAvatar(url, (error) => this.giveUpAvatar(error));
      this.show();
    } catch (error) {
      this.giveUpAvatar(AvatarError.from(error));
    }
  }

  private giveUpAvatar({ trouble, message }: AvatarError): void {
    this.avatar?.dispose();
    this.avatar = undefined;
    this.show();
    this.onTrouble(trouble, message);
  }

  private show(): void {
    const element = this.video ?? (this.avatar ?? this.portrait).element;
    if (element.parentNode !== this.stage) this.stage.replaceChildren(element);
    this.stage.dataset.face = this.video ? "video" : this.avatar ? "avatar" : "portrait";
  }

  private animate(): void {
    requestAnimationFrame((milliseconds) => {
      this.animate();
      this.draw(milliseconds / 1000);
    });
  }

  private draw(seconds: number): void {
    const mouth = this.lips && !this.muted ? this.lips.mouth(seconds) : CLOSED;
    const jaw = mouth.open.toFixed(2);
    if (this.stage.dataset.mouth !== jaw) this.stage.dataset.mouth = jaw;
    if (this.video) return;
    try {
      (this.avatar ?? this.portrait).draw(this.motion.pose(seconds, this.mood, mouth));
      if (this.avatar) this.pace.check(seconds);
    } catch (error) {
      if (!this.avatar) throw error;
      this.giveUpAvatar(AvatarError.from(error));
    }
  }
}
