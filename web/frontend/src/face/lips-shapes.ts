/**
 * Turns the spectrum of speech into the shape of the mouth that makes it.
 *
 * A dropped jaw lifts the first formant into the middle band. Spread lips go with a second formant
 * above that band, and rounded lips with one inside or below it. That is so in every language.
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
const USUAL_PEAK = -24;
const FAINTEST_PEAK = -42;
const SILENCE = -62;
/** How fast the measure of a voice comes down to meet a quieter one, such as a backup's. */
const PEAK_FALL_A_SECOND = 10;
/** Anything this far below the voice's peak is breath or room noise. */
const GATE = -28;

/** The jaw keeps time. The lips are lazier, or they would flicker from one sound to the next. */
const LAG_SECONDS: Mouth = { open: 0.025, wide: 0.045, round: 0.045, teeth: 0.03 };
const SHUTTING_LAG_SECONDS = 0.008;
const TOO_SMALL_TO_SEE = 0.02;
/** A longer gap between frames is a hidden tab, which says nothing about the voice. */
const LONGEST_FRAME_SECONDS = 0.25;

export class LipShapes {
  private mouth: Mouth = CLOSED;
  private peak = USUAL_PEAK;
  private lastSeconds = -Infinity;

  constructor(private readonly hertzPerBin: number) {}

  /** Call it once a frame, with the decibels in each frequency bin. */
  next(seconds: number, spectrum: Float32Array): Mouth {
    const elapsed = Math.min(seconds - this.lastSeconds, LONGEST_FRAME_SECONDS);
    this.lastSeconds = seconds;

    const level = this.levelIn(spectrum, HERTZ.speech);
    if (level > SILENCE) {
      this.peak = Math.max(level, this.peak - PEAK_FALL_A_SECOND * elapsed, FAINTEST_PEAK);
    }
    const audible = level > Math.max(SILENCE, this.peak + GATE);
    this.mouth = approach(this.mouth, audible ? this.shapeOf(spectrum, level) : CLOSED, elapsed);
    return this.mouth;
  }

  private shapeOf(spectrum: Float32Array, level: number): Mouth {
    const middle = this.levelIn(spectrum, HERTZ.middle) - level;
    const high = this.levelIn(spectrum, HERTZ.high) - level;
    const hiss = this.levelIn(spectrum, HERTZ.hiss) - level;

    const loudness = within(level - this.peak, [GATE, -4]);
    const presence = within(level - this.peak, [GATE, -16]);
    const hissing = within(hiss, [-14, -4]);
    const dropped = within(middle, [-16, -5]);
    const spread = within(high - middle, [-8, 2]);
    // "m" and "n" have next to nothing above the pitch of the voice.
    const vowel = presence * (1 - hissing) * within(Math.max(middle, high), [-32, -22]);
    return {
      open: loudness * (0.25 + vowel * (0.1 + 0.65 * dropped)),
      wide: vowel * spread,
      round: vowel * within(high - middle, [-3, -11]) * (1 - dropped ** 2),
      teeth: presence * hissing,
    };
  }

  private levelIn(spectrum: Float32Array, [from, to]: Range): number {
    const bin = (hertz: number) => Math.round(hertz / this.hertzPerBin);
    const band = spectrum.subarray(bin(from), bin(to));
    return 10 * Math.log10(band.reduce((power, decibels) => power + 10 ** (decibels / 10), 1e-14));
  }
}

/** Lips have weight, so they ease. They come to rest exactly closed. */
function approach(mouth: Mouth, target: Mouth, elapsed: number): Mouth {
  const ease = (part: keyof Mouth) => {
    const [from, to] = [mouth[part], target[part]];
    const lag = target === CLOSED ? SHUTTING_LAG_SECONDS : LAG_SECONDS[part];
    const value = to + (from - to) * Math.exp(-elapsed / lag);
    return value < TOO_SMALL_TO_SEE && to < TOO_SMALL_TO_SEE ? 0 : value;
  };
  return { open: ease("open"), wide: ease("wide"), round: ease("round"), teeth: ease("teeth") };
}

/** 0 at the start of the range, 1 at its end, and no further. */
function within(value: number, [from, to]: Range): number {
  return Math.min(1, Math.max(0, (value - from) / (to - from)));
}
