/** Notices when frames come too seldom for lips to be in time. */

import { AvatarError } from "./trouble";

const FEWEST_FRAMES_A_SECOND = 12;
const PATIENCE_SECONDS = 2.5;
/** One long gap is a hidden tab or a shader being compiled, so it counts for no more than this. */
const LONGEST_GAP_SECONDS = 1;

export class Pace {
  private lastFrame?: number;
  private frames = 0;
  private elapsed = 0;

  /** Call it once a frame. It throws when they are too slow. */
  check(seconds: number): void {
    this.elapsed += Math.min(seconds - (this.lastFrame ?? seconds), LONGEST_GAP_SECONDS);
    this.lastFrame = seconds;
    this.frames += 1;
    if (this.elapsed < PATIENCE_SECONDS) return;
    if (this.frames / this.elapsed < FEWEST_FRAMES_A_SECOND) {
      throw new AvatarError("slowWebGL", `under ${FEWEST_FRAMES_A_SECOND} frames a second`);
    }
    this.frames = this.elapsed = 0;
  }
}
