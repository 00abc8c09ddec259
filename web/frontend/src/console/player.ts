/** Plays one call's recording. It fetches the audio only when asked, since listening is audited. */

import { button, make } from "../shared/dom";
import { minutes } from "../shared/format";
import { get, PageError, request } from "../shared/http";
import { actionButton, download, errorNote } from "./actions";
import { callPath } from "./address";
import type { Call } from "./call";
import { drawIfChanged } from "./drawing";
import { strings } from "./strings";
import { marks, waveform, type Peaks } from "./waveform";

const KEY_STEPS: Record<string, number> = {
  ArrowLeft: -5,
  ArrowRight: 5,
  PageDown: -30,
  PageUp: 30,
  Home: -Infinity,
  End: Infinity,
};
const LEGEND = ["visitor", "agent", "wait", "failover", "person"] as const;
const PEAKS_REFRESH_MS = 10_000;

let lastPlayed: Player | undefined;

export class Player {
  readonly element: HTMLElement;
  private readonly audio = make("audio");
  private readonly toggle = button("", () => this.playOrPause(), "primary");
  private readonly clock = make("time");
  private readonly problem = make("div");
  private readonly wave = make("div");
  private readonly marks = make("div", { className: "marks" });
  private readonly slider = make(
    "div",
    { className: "wave", role: "slider", tabIndex: 0, ariaLabel: strings.recording },
    this.marks,
    this.wave,
  );
  private readonly closing = new AbortController();
  private position = 0;
  private wantsToPlay = false;
  private isLoading = false;
  private peaks?: Peaks;
  private peaksAsked = { at: -Infinity, isFinal: false };

  /** `onMove` gets the Unix time of what is being played. */
  constructor(
    private call: Call,
    private readonly onMove: (at: number) => void,
  ) {
    const { audio, slider } = this;
    const save = () => download(`${callPath(call.id)}/audio`, `${call.id}.ogg`);
    const legend = LEGEND.map((name) => make("span", { className: name }, strings[name]));
    this.element = make(
      "div",
      { className: "player" },
      make("header", {}, this.toggle, this.clock, actionButton(strings.download, save, "quiet")),
      slider,
      make("p", { className: "legend kind" }, ...legend),
      this.problem,
      audio,
    );
    audio.ontimeupdate = () => this.isLoading || this.moveTo(audio.currentTime);
    // The keyboard's media keys play and pause it too.
    audio.onplay = audio.onpause = () => this.isLoading || this.want(!audio.paused);
    slider.onclick = ({ clientX }) => {
      const { left, width } = slider.getBoundingClientRect();
      void this.play((this.length * (clientX - left)) / width);
    };
    slider.onkeydown = (event) => this.handleKey(event);
  }

  update(call: Call): void {
    if (call.live !== this.call.live) this.peaksAsked = { at: -Infinity, isFinal: false };
    this.call = call;
    this.draw();
    void this.loadPeaks();
  }

  /** From this many seconds into the recording. */
  async play(from: number): Promise<void> {
    if (lastPlayed !== this) lastPlayed?.pause();
    lastPlayed = this;
    this.problem.replaceChildren();
    this.moveTo(from);
    this.want(true);
    if (this.isLoading) return;
    try {
      if (!this.audio.readyState || this.hasMoreAfter(this.position)) await this.loadAudio();
      this.audio.currentTime = this.position;
      if (this.wantsToPlay && this.position < this.audio.duration) await this.audio.play();
    } catch (error) {
      // A browser refuses if it was paused meanwhile, or wants another press after a long load.
      if (error instanceof PageError) this.problem.replaceChildren(errorNote(error));
    }
    if (!this.isLoading) this.want(!this.audio.paused);
  }

  close(): void {
    this.pause();
    this.closing.abort();
    URL.revokeObjectURL(this.audio.src);
  }

  private get length(): number {
    const { live, seen, audio_began } = this.call;
    const soFar = live || !this.peaks ? seen - audio_began! : 0;
    return Math.max(soFar, this.peaks?.seconds ?? 0, this.audio.duration || 0, 1);
  }

  /** Whether a live call has grown past this point since its audio was fetched. */
  private hasMoreAfter(position: number): boolean {
    const { duration } = this.audio;
    return position >= duration && this.length > duration + 1;
  }

  private pause(): void {
    this.want(false);
    this.audio.pause();
  }

  private playOrPause(): void {
    if (this.wantsToPlay) this.pause();
    else void this.play(this.position > this.length - 0.2 ? 0 : this.position);
  }

  private handleKey(event: KeyboardEvent): void {
    const step = KEY_STEPS[event.key];
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === " " || event.key === "Enter") this.playOrPause();
    else if (!step) return;
    else if (this.wantsToPlay) void this.play(this.position + step);
    else this.moveTo(this.position + step);
    event.preventDefault();
  }

  private async loadAudio(): Promise<void> {
    const { audio } = this;
    this.isLoading = true;
    this.draw();
    try {
      const path = `${callPath(this.call.id)}/audio`;
      const response = await request("GET", path, undefined, this.closing.signal);
      const file = await response.blob().catch(() => Promise.reject(new PageError("unreachable")));
      URL.revokeObjectURL(audio.src);
      await new Promise((resolve, reject) => {
        audio.onloadedmetadata = resolve;
        audio.onerror = () => reject(new PageError("cannot_play", strings.cannotPlay));
        audio.src = URL.createObjectURL(file);
      });
    } finally {
      this.isLoading = false;
    }
  }

  /** The first request after a call's end may come before its last audio is stored. */
  private async loadPeaks(): Promise<void> {
    const { at, isFinal } = this.peaksAsked;
    if (isFinal || performance.now() - at < PEAKS_REFRESH_MS) return;
    const { id, live, seen } = this.call;
    this.peaksAsked.at = Infinity;
    const path = `${callPath(id)}/waveform`;
    const peaks = await get<Peaks>(path, this.closing.signal).catch(() => undefined);
    const isSettled = !live && Date.now() / 1000 - seen > 60;
    this.peaksAsked = { at: performance.now(), isFinal: Boolean(peaks) && isSettled };
    if (!peaks) return;
    this.peaks = peaks;
    this.wave.replaceChildren(waveform(peaks));
    this.draw();
  }

  private want(toPlay: boolean): void {
    this.wantsToPlay = toPlay;
    this.drawPosition();
  }

  private moveTo(position: number): void {
    this.position = Math.max(0, Math.min(position, this.length));
    this.drawPosition();
    this.onMove(this.call.audio_began! + this.position);
  }

  private draw(): void {
    const { call, length } = this;
    drawIfChanged(this.marks, [call.turns, call.handovers, length], () => marks(call, length));
    this.drawPosition();
  }

  private drawPosition(): void {
    const { position, length, slider } = this;
    const label = this.wantsToPlay ? strings.pause : strings.play;
    const time = `${minutes(position)} / ${minutes(length)}`;
    drawIfChanged(this.toggle, label, () => [label]);
    this.clock.textContent = this.isLoading ? strings.loading : time;
    this.wave.style.width = `${(100 * (this.peaks?.seconds ?? 0)) / length}%`;
    slider.style.setProperty("--played", `${(100 * position) / length}%`);
    slider.setAttribute("aria-valuemax", String(Math.round(length)));
    slider.setAttribute("aria-valuenow", String(Math.round(position)));
    slider.setAttribute("aria-valuetext", time);
  }
}
