/** Listens to the track that is being played, so the mouth cannot drift from it. */

import { LipShapes } from "./lips-shapes";
import { CLOSED, type Mouth } from "./pose";

/** About 20 ms at 48 kHz: two periods of a low voice, and short enough to see a "p". */
const WINDOW_SAMPLES = 1024;
/** Roughly how long a sound takes to get from the analyser to the screen. */
const DRAWING_SECONDS = 0.06;
const LONGEST_DELAY_SECONDS = 0.5;

export class Lips {
  private readonly context = new AudioContext();
  private readonly delay = this.context.createDelay(LONGEST_DELAY_SECONDS);
  private readonly analyser = new AnalyserNode(this.context, {
    fftSize: WINDOW_SAMPLES,
    smoothingTimeConstant: 0,
  });
  private readonly spectrum = new Float32Array(this.analyser.frequencyBinCount);
  private readonly shapes = new LipShapes(this.context.sampleRate / WINDOW_SAMPLES);
  private readonly stopped = new AbortController();
  /** Held because some browsers collect a source that nothing refers to. */
  private readonly source: MediaStreamAudioSourceNode;

  constructor(readonly track: MediaStreamTrack) {
    this.source = this.context.createMediaStreamSource(new MediaStream([track]));
    this.source.connect(this.delay).connect(this.analyser);
    const options = { capture: true, signal: this.stopped.signal };
    for (const occasion of ["click", "keydown", "visibilitychange"]) {
      document.addEventListener(occasion, () => this.wake(), options);
    }
    this.wake();
  }

  /** A browser may start the context suspended until a gesture, or suspend it in a hidden tab. */
  wake(): void {
    // It rejects only if the context is closed first.
    if (this.context.state !== "running") this.context.resume().catch(() => {});
  }

  mouth(seconds: number): Mouth {
    // A context that is not running repeats the last thing that it heard.
    if (this.context.state !== "running" || this.track.readyState === "ended") return CLOSED;
    this.waitForSlowSpeakers();
    this.analyser.getFloatFrequencyData(this.spectrum);
    return this.shapes.next(seconds, this.spectrum);
  }

  stop(): void {
    this.stopped.abort();
    this.source.disconnect();
    void this.context.close();
  }

  /** Bluetooth headphones play a fifth of a second late, and the lips must not run ahead. */
  private waitForSlowSpeakers(): void {
    const ahead = (this.context.outputLatency || 0) - DRAWING_SECONDS;
    const wanted = Math.min(Math.max(ahead, 0), LONGEST_DELAY_SECONDS);
    const { delayTime } = this.delay;
    if (Math.abs(wanted - delayTime.value) > 0.01) delayTime.value = wanted;
  }
}
