/** Shows and animates the face: a portrait, a photo, a 3D avatar or a plugin's video. */

import { AvatarError, FrameRateMonitor, type FallbackReason } from "./avatar/fallback";
import { loadAvatar } from "./avatar/load";
import { RefusedError } from "./download";
import { LipSync } from "./lip-sync";
import { Motion } from "./motion";
import { loadPhoto, type PhotoFiles } from "./photo/load";
import { LOOKS, Portrait, type Look } from "./portrait/index";
import { CLOSED, type FaceRenderer, type Mood } from "./pose";
import { loadStill, silhouette } from "./still";

export type { Mood, FallbackReason };

export interface FaceSettings {
  /** The portrait's name. The portrait also replaces a 3D avatar that fails. */
  look: string;
  /** The URL of a 3D avatar. */
  glb?: string;
  photo?: PhotoFiles;
  /** Whether the files need a credential. They are then loaded by `unlock`. */
  isLocked?: boolean;
}

const FIRST_REST_MS = 20_000; // before a photo that has stopped moving is tried again
const LONGEST_REST_MS = 600_000;

export class Face {
  mood: Mood = "idle";

  private readonly motion = new Motion();
  private frameRate?: FrameRateMonitor;
  /** What is shown while there is no video, moving photo or 3D avatar. */
  private plain: { kind: "portrait" | "silhouette" | "still"; face: FaceRenderer };
  /** The photo or the 3D avatar, once it has loaded. */
  private avatar?: FaceRenderer;
  private readonly avatarKind: "photo" | "avatar";
  private video?: HTMLVideoElement;
  private lipSync?: LipSync;
  private muted = false;
  /** Whether the files still wait for a credential, once the load in progress is over. */
  private isLocked: Promise<boolean>;
  private credential?: string;
  private restMs = FIRST_REST_MS;

  constructor(
    private readonly stage: HTMLElement,
    private readonly settings: FaceSettings,
    private readonly onFallback: (reason: FallbackReason, detail: string) => void,
  ) {
    const { photo, glb, isLocked } = settings;
    this.plain = photo || glb ? { kind: "silhouette", face: silhouette() } : this.portrait();
    this.avatarKind = photo ? "photo" : "avatar";
    this.show();
    this.animate();
    this.isLocked = isLocked ? Promise.resolve(true) : this.loadFiles();
  }

  /** Loads the files with a key or an issued session, unless an earlier one was accepted. */
  unlock(credential: string | undefined): void {
    if (!credential) return;
    this.isLocked = this.isLocked.then((isLocked) => isLocked && this.loadFiles(credential));
  }

  /** Syncs the lips to a track that an <audio> element plays. Undefined closes the mouth. */
  follow(track: MediaStreamTrack | undefined): void {
    if (track === this.lipSync?.track) return;
    this.lipSync?.stop();
    this.lipSync = track && new LipSync(track);
  }

  /** Keeps the lips still while the browser blocks playback. */
  mute(muted: boolean): void {
    this.muted = muted;
    if (!muted) this.lipSync?.resume();
  }

  /** Shows an avatar plugin's video instead of the face. Undefined shows the face again. */
  showVideo(video: HTMLVideoElement | undefined): void {
    this.video = video;
    this.show();
  }

  /** Returns whether the server refused the credential. */
  private async loadFiles(credential?: string): Promise<boolean> {
    const { photo, glb } = this.settings;
    const onLost = (error: AvatarError) => this.fallBack(error);
    this.credential = credential;
    try {
      if (photo && this.plain.kind !== "still") {
        this.plain = { kind: "still", face: await loadStill(photo.picture, credential) };
        this.show();
      }
      if (photo) this.avatar = await loadPhoto(photo, onLost, credential);
      else if (glb) this.avatar = await loadAvatar(glb, onLost, credential);
      this.frameRate = new FrameRateMonitor(this.avatarKind);
      this.show();
    } catch (error) {
      if (error instanceof RefusedError) return true;
      this.fallBack(AvatarError.from(error));
    }
    return false;
  }

  private portrait(): typeof this.plain {
    const look = Object.hasOwn(LOOKS, this.settings.look) ? (this.settings.look as Look) : "mei";
    return { kind: "portrait", face: new Portrait(look) };
  }

  /** A photo only stops moving, so that the visitor never sees another person in its place. */
  private fallBack({ reason, message }: AvatarError): void {
    this.avatar?.dispose();
    this.avatar = undefined;
    if (this.settings.photo) {
      setTimeout(() => void this.loadFiles(this.credential), this.restMs);
      this.restMs = Math.min(2 * this.restMs, LONGEST_REST_MS);
    } else this.plain = this.portrait();
    this.show();
    this.onFallback(reason, message);
  }

  private show(): void {
    const element = this.video ?? (this.avatar ?? this.plain.face).element;
    if (element.parentNode !== this.stage) this.stage.replaceChildren(element);
    this.stage.dataset.face = this.video ? "video" : this.avatar ? this.avatarKind : this.plain.kind;
  }

  private animate(): void {
    requestAnimationFrame((milliseconds) => {
      this.animate();
      this.draw(milliseconds / 1000);
    });
  }

  private draw(seconds: number): void {
    const mouth = this.lipSync && !this.muted ? this.lipSync.mouth(seconds) : CLOSED;
    const jaw = mouth.open.toFixed(2);
    if (this.stage.dataset.mouth !== jaw) this.stage.dataset.mouth = jaw;
    if (this.video) return;
    try {
      (this.avatar ?? this.plain.face).draw(this.motion.pose(seconds, this.mood, mouth));
      if (this.avatar) this.frameRate!.check(seconds);
    } catch (error) {
      if (!this.avatar) throw error;
      this.fallBack(AvatarError.from(error));
    }
  }
}
