/** The reasons to stop drawing a photo or an avatar, and the frame rate check. */

export type FallbackReason = "badFile" | "noWebGL" | "slowWebGL";

export class AvatarError extends Error {
  constructor(
    readonly reason: FallbackReason,
    detail: string,
  ) {
    super(detail);
  }

  /** Any other error in fetching, parsing or drawing is reported as a bad file. */
  static from(error: unknown): AvatarError {
    if (error instanceof AvatarError) return error;
    return new AvatarError("badFile", error instanceof Error ? error.message : String(error));
  }
}

const MIN_FPS = 12;
/** A photo is cheap to draw, so slow frames more often mean that the device is briefly busy. */
const WINDOW_SECONDS = { avatar: 2.5, photo: 15 };
/** A long gap means a hidden tab or shader compilation, so it counts only as this long. */
const MAX_GAP_SECONDS = 1;

export class FrameRateMonitor {
  private lastFrame?: number;
  private frames = 0;
  private elapsed = 0;

  constructor(private readonly kind: keyof typeof WINDOW_SECONDS) {}

  /** Call it once a frame. It throws if the frame rate is too low for lip sync. */
  check(seconds: number): void {
    this.elapsed += Math.min(seconds - (this.lastFrame ?? seconds), MAX_GAP_SECONDS);
    this.lastFrame = seconds;
    this.frames += 1;
    if (this.elapsed < WINDOW_SECONDS[this.kind]) return;
    if (this.frames / this.elapsed < MIN_FPS) {
      throw new AvatarError("slowWebGL", `under ${MIN_FPS} frames a second`);
    }
    this.frames = this.elapsed = 0;
  }
}
