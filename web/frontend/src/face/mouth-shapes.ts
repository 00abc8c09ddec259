/**
 * Estimates the shape of the mouth from the spectrum of speech.
 *
 * An open jaw raises the first formant into the middle band. With spread lips the second formant
 * is above that band, and with rounded lips it is in or below it. This holds in every language.
 */

import { CLOSED, type Mouth } from "./pose";

type Range = readonly [from: number, to: number];

const HERTZ = {
  speech: [80, 10_000],
  middle: [650, 1500],
  high: [1900, 3600],
  hiss: [3600, 10_000],
} as const;

/** Levels are in the analyser's decibels, where the vowels of a usual voice peak near -20. */
const INITIAL_PEAK = -24;
const MIN_PEAK = -42;
const SILENCE = -62;
/** How fast the tracked peak falls, to adapt to a quieter voice such as a fallback voice. */
const PEAK_DECAY_PER_SECOND = 10;
/** Anything this far below the voice's peak is breath or room noise. */
const NOISE_GATE = -28;

/** The jaw reacts fast, to stay in sync. The lips react more slowly, so they do not flicker. */
const LAG_SECONDS: Mouth = { open: 0.025, wide: 0.045, round: 0.045, teeth: 0.03 };
const CLOSING_LAG_SECONDS = 0.008;
const MIN_VISIBLE_WEIGHT = 0.02;
/** A longer gap between frames means that the tab was hidden, so it counts only as this long. */
const MAX_FRAME_SECONDS = 0.25;

export class MouthShapeEstimator {
  private mouth: Mouth = CLOSED;
  private peak = INITIAL_PEAK;
  private lastSeconds = -Infinity;

  constructor(private readonly hertzPerBin: number) {}

  /** Call it once a frame, with the decibels in each frequency bin. */
  next(seconds: number, spectrum: Float32Array): Mouth {
    const elapsed = Math.min(seconds - this.lastSeconds, MAX_FRAME_SECONDS);
    this.lastSeconds = seconds;

    const level = this.levelIn(spectrum, HERTZ.speech);
    if (level > SILENCE) {
      this.peak = Math.max(level, this.peak - PEAK_DECAY_PER_SECOND * elapsed, MIN_PEAK);
    }
    const audible = level > Math.max(SILENCE, this.peak + NOISE_GATE);
    this.mouth = easeMouth(this.mouth, audible ? this.shapeOf(spectrum, level) : CLOSED, elapsed);
    return this.mouth;
  }

  private shapeOf(spectrum: Float32Array, level: number): Mouth {
    const middle = this.levelIn(spectrum, HERTZ.middle) - level;
    const high = this.levelIn(spectrum, HERTZ.high) - level;
    const hiss = this.levelIn(spectrum, HERTZ.hiss) - level;

    const loudness = normalize(level - this.peak, [NOISE_GATE, -4]);
    const audibility = normalize(level - this.peak, [NOISE_GATE, -16]);
    const hissing = normalize(hiss, [-14, -4]);
    const jawDrop = normalize(middle, [-16, -5]);
    const spread = normalize(high - middle, [-8, 2]);
    // "m" and "n" have almost no energy above the pitch of the voice.
    const vowel = audibility * (1 - hissing) * normalize(Math.max(middle, high), [-32, -22]);
    return {
      open: loudness * (0.25 + vowel * (0.1 + 0.65 * jawDrop)),
      wide: vowel * spread,
      round: vowel * normalize(high - middle, [-3, -11]) * (1 - jawDrop ** 2),
      teeth: audibility * hissing,
    };
  }

  private levelIn(spectrum: Float32Array, [from, to]: Range): number {
    const bin = (hertz: number) => Math.round(hertz / this.hertzPerBin);
    const band = spectrum.subarray(bin(from), bin(to));
    return 10 * Math.log10(band.reduce((power, decibels) => power + 10 ** (decibels / 10), 1e-14));
  }
}

/** Moves the mouth smoothly towards the target. In silence it reaches exactly zero. */
function easeMouth(mouth: Mouth, target: Mouth, elapsed: number): Mouth {
  const ease = (part: keyof Mouth) => {
    const [from, to] = [mouth[part], target[part]];
    const lag = target === CLOSED ? CLOSING_LAG_SECONDS : LAG_SECONDS[part];
    const value = to + (from - to) * Math.exp(-elapsed / lag);
    return value < MIN_VISIBLE_WEIGHT && to < MIN_VISIBLE_WEIGHT ? 0 : value;
  };
  return { open: ease("open"), wide: ease("wide"), round: ease("round"), teeth: ease("teeth") };
}

/** Maps the start of the range to 0 and its end to 1, and clamps the result. */
function normalize(value: number, [from, to]: Range): number {
  return Math.min(1, Math.max(0, (value - from) / (to - from)));
}
