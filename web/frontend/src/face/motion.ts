/** Animates the face: blinks, glances, breathing, and a posture for each mood. */

import type { Mood, Mouth, Pose } from "./pose";

/** The expression and head position of a mood. Values are eased, so moods change smoothly. */
interface Posture {
  smile: number;
  brows: number;
  gazeX: number;
  gazeY: number;
  turn: number;
  nod: number;
  tilt: number;
  /** How far the head drifts by itself. */
  sway: number;
  /** How deep the small nods of agreement are. */
  nods: number;
}

const NEUTRAL = { brows: 0, gazeX: 0, gazeY: 0, turn: 0, nod: 0, tilt: 0, nods: 0 };

const POSTURES: Record<Mood, Posture> = {
  idle: { ...NEUTRAL, smile: 0.8, sway: 0.22 },
  listening: { ...NEUTRAL, smile: 0.6, brows: 0.45, nod: -0.12, tilt: 0.65, sway: 0.1, nods: 0.5 },
  thinking: {
    smile: 0.2,
    brows: -0.55,
    gazeX: -0.85,
    gazeY: 0.9,
    turn: -0.45,
    nod: 0.35,
    tilt: -0.35,
    sway: 0.08,
    nods: 0,
  },
  speaking: { ...NEUTRAL, smile: 0.6, brows: 0.15, sway: 0.34 },
};

/** How far a glance moves the eyes: least while listening, to keep eye contact. */
const GLANCE_RANGE: Record<Mood, number> = {
  idle: 0.5,
  listening: 0.08,
  thinking: 0.2,
  speaking: 0.25,
};

const BLINK_CLOSING_SECONDS = 0.07;
const BLINK_SHUT_SECONDS = 0.04;
const BLINK_OPENING_SECONDS = 0.14;
const BREATH_SECONDS = 4.4;
const NOD_SECONDS = 1.1;

export class Motion {
  private readonly reducedMotion = globalThis.matchMedia?.("(prefers-reduced-motion: reduce)");
  private readonly posture = { ...POSTURES.idle };
  private readonly gaze = { x: 0, y: 0 };
  private glance = { x: 0, y: 0, until: 0 };
  private mood: Mood = "idle";
  private voice = { now: 0, usual: 0, emphasis: 0 };
  private blinkAt = 0;
  private nodAt = 0;
  private lastSeconds?: number;

  /** Call once a frame with a monotonic time. After a long gap it returns the mood's final pose. */
  pose(seconds: number, mood: Mood, mouth: Mouth): Pose {
    const elapsed = Math.max(0, seconds - (this.lastSeconds ?? seconds));
    this.lastSeconds = seconds;
    if (mood !== this.mood) this.changeMood(mood, seconds);

    const { posture } = this;
    for (const key of Object.keys(posture) as (keyof Posture)[]) {
      posture[key] = ease(posture[key], POSTURES[mood][key], elapsed, 0.3);
    }
    const emphasis = this.emphasis(mouth, elapsed);
    const head = this.head(seconds, emphasis);
    return {
      mouth,
      smile: posture.smile + 0.08 * drift(seconds * 0.6),
      blink: this.blink(seconds),
      breath: pulse(seconds / BREATH_SECONDS),
      brows: clamp(posture.brows + 0.7 * emphasis),
      gaze: this.moveGaze(seconds, elapsed, head),
      head,
    };
  }

  private changeMood(mood: Mood, seconds: number): void {
    this.mood = mood;
    this.glance = { x: 0, y: 0, until: seconds + randomIn(0.8, 1.6) };
    // People blink as their attention shifts.
    this.blinkAt = Math.min(this.blinkAt, seconds + randomIn(0.05, 0.4));
  }

  private blink(seconds: number): number {
    const since = seconds - this.blinkAt;
    const opening = (since - BLINK_CLOSING_SECONDS - BLINK_SHUT_SECONDS) / BLINK_OPENING_SECONDS;
    if (opening >= 1) {
      const twice = Math.random() < 0.12;
      this.blinkAt = seconds + (twice ? 0.12 : randomIn(2, 5.5));
      return 0;
    }
    return smoothstep(since / BLINK_CLOSING_SECONDS) - smoothstep(opening);
  }

  /** The eyes move quickly, before the head does, and then stay still. A glance away is short. */
  private moveGaze(seconds: number, elapsed: number, head: Pose["head"]): Pose["gaze"] {
    if (seconds >= this.glance.until) {
      const away = Math.random() < 0.3;
      const range = away ? GLANCE_RANGE[this.mood] : 0.06;
      this.glance = {
        x: randomIn(-range, range),
        y: randomIn(-range, range) / 2,
        until: seconds + (away ? randomIn(0.5, 1.1) : randomIn(0.8, 2.4)),
      };
    }
    const { gazeX, gazeY } = POSTURES[this.mood];
    this.gaze.x = ease(this.gaze.x, gazeX + this.glance.x, elapsed, 0.045);
    this.gaze.y = ease(this.gaze.y, gazeY + this.glance.y, elapsed, 0.045);
    // The eyes stay on their target while the head moves.
    return { x: clamp(this.gaze.x - 0.3 * head.turn), y: clamp(this.gaze.y - 0.3 * head.nod) };
  }

  /** How far the voice has risen above its recent level. */
  private emphasis(mouth: Mouth, elapsed: number): number {
    const { voice } = this;
    const energy = this.mood === "speaking" ? mouth.open + 0.3 * (mouth.wide + mouth.round) : 0;
    voice.now = ease(voice.now, energy, elapsed, 0.12);
    voice.usual = ease(voice.usual, energy, elapsed, 0.9);
    voice.emphasis = ease(voice.emphasis, clamp(3.5 * (voice.now - voice.usual), 0), elapsed, 0.14);
    return voice.emphasis;
  }

  private head(seconds: number, emphasis: number): Pose["head"] {
    if (this.reducedMotion?.matches) return { turn: 0, nod: 0, tilt: 0 };
    const { turn, nod, tilt, sway, nods } = this.posture;
    const nodDrift = 0.5 * sway * drift(seconds + 40);
    return {
      turn: clamp(turn + sway * drift(seconds)),
      nod: clamp(nod + nodDrift - nods * this.nod(seconds) - 0.45 * emphasis),
      tilt: clamp(tilt + sway * drift(seconds * 0.8 + 90)),
    };
  }

  /** Two nods every few seconds. The second is smaller. */
  private nod(seconds: number): number {
    const progress = (seconds - this.nodAt) / NOD_SECONDS;
    if (progress >= 1) this.nodAt = seconds + randomIn(1.2, 3.5);
    return progress > 0 && progress < 1 ? pulse(2 * progress) * (1 - 0.7 * progress) : 0;
  }
}

/** Moves towards a target at the same speed whatever the frame rate, and never overshoots. */
function ease(value: number, target: number, elapsed: number, lagSeconds: number): number {
  return target + (value - target) * Math.exp(-elapsed / lagSeconds);
}

/** A value that varies slowly between -1 and 1, with no visible repetition. */
function drift(seconds: number): number {
  return 0.6 * Math.sin(seconds * 0.53) + 0.4 * Math.sin(seconds * 1.27 + 1);
}

/** Rises from 0 to 1 and falls back to 0, once per cycle. */
function pulse(cycles: number): number {
  return Math.sin(Math.PI * cycles) ** 2;
}

function smoothstep(progress: number): number {
  const t = clamp(progress, 0);
  return t * t * (3 - 2 * t);
}

function clamp(value: number, lowest = -1): number {
  return Math.min(1, Math.max(lowest, value));
}

function randomIn(low: number, high: number): number {
  return low + Math.random() * (high - low);
}
