/** A mouth that opens with the loudness of what is being played. */

import { createAudioAnalyser, type RemoteAudioTrack } from "livekit-client";

const mouth = document.querySelector<SVGElement>("#mouth")!;
const GAIN = 5;

/** Returns the function that stops it. */
export function lipSync(track: RemoteAudioTrack): () => void {
  const { analyser, cleanup } = createAudioAnalyser(track, { fftSize: 1024 });
  const samples = new Float32Array(analyser.fftSize);
  const open = (amount: number) => mouth.style.setProperty("--open", amount.toFixed(2));
  let frame = requestAnimationFrame(function draw() {
    analyser.getFloatTimeDomainData(samples);
    open(Math.min(1, (GAIN * Math.hypot(...samples)) / Math.sqrt(samples.length)));
    frame = requestAnimationFrame(draw);
  });
  return () => {
    cancelAnimationFrame(frame);
    open(0);
    void cleanup();
  };
}
