/** The face alone on a page, with a voice that reaches it as LiveKit's does: over WebRTC. */

import { loadAvatar } from "../../web/frontend/src/face/avatar/load";
import { Face, type FaceSettings } from "../../web/frontend/src/face/index";
import { LipShapes } from "../../web/frontend/src/face/lips-shapes";
import { CLOSED, type Drawing, type Mouth, type Pose } from "../../web/frontend/src/face/pose";

const stage = document.querySelector<HTMLElement>("#stage")!;
const troubles: [string, string][] = [];

function start(settings: FaceSettings): void {
  const face = new Face(stage, settings, (...trouble) => troubles.push(trouble));
  Object.assign(window, { face });
}

async function decode(context: BaseAudioContext, clip: string): Promise<AudioBuffer> {
  return context.decodeAudioData(await (await fetch(`/audio/${clip}.wav`)).arrayBuffer());
}

/** The far end of a call. `track` is what arrives, and an <audio> element plays it. */
async function call() {
  const context = new AudioContext();
  const line = context.createMediaStreamDestination();
  // Like an agent, it sends silence between answers.
  const hush = new ConstantSourceNode(context, { offset: 0 });
  hush.connect(line);
  hush.start();
  const track = await overWebRtc(line.stream.getAudioTracks()[0]!);
  const speaker = Object.assign(new Audio(), { srcObject: new MediaStream([track]) });
  await speaker.play();

  let voice: AudioBufferSourceNode | undefined;
  const interrupt = () => voice?.stop();
  async function say(clip: string, { loop = false, seconds = Infinity } = {}) {
    const buffer = await decode(context, clip);
    const source = new AudioBufferSourceNode(context, { buffer, loop });
    interrupt();
    voice = source;
    source.connect(line);
    source.start();
    if (seconds < Infinity) source.stop(context.currentTime + seconds);
    if (!loop) await new Promise((ended) => (source.onended = ended));
  }
  Object.assign(window, { track, speaker, say, interrupt });
}

async function overWebRtc(sent: MediaStreamTrack): Promise<MediaStreamTrack> {
  const [far, near] = [new RTCPeerConnection(), new RTCPeerConnection()];
  Object.assign(window, { connections: [far, near] });
  far.onicecandidate = ({ candidate }) => candidate && near.addIceCandidate(candidate);
  near.onicecandidate = ({ candidate }) => candidate && far.addIceCandidate(candidate);
  const connected = new Promise<void>((resolve) => {
    near.onconnectionstatechange = () => near.connectionState === "connected" && resolve();
  });
  far.addTrack(sent);
  await far.setLocalDescription();
  await near.setRemoteDescription(far.localDescription!);
  await near.setLocalDescription();
  await far.setRemoteDescription(near.localDescription!);
  await connected;
  return near.getReceivers()[0]!.track;
}

/** The mouth at 50 frames a second, worked out offline so that a busy machine gives the same. */
async function mouthsFor(clip: string, gain: number): Promise<Mouth[]> {
  const [sampleRate, fftSize, frame] = [48_000, 1024, 0.02];
  const buffer = await decode(new OfflineAudioContext(1, 1, sampleRate), clip);
  const context = new OfflineAudioContext(1, buffer.length + sampleRate / 4, sampleRate);
  const source = new AudioBufferSourceNode(context, { buffer });
  const analyser = new AnalyserNode(context, { fftSize, smoothingTimeConstant: 0 });
  source.connect(new GainNode(context, { gain })).connect(analyser).connect(context.destination);
  source.start();

  const shapes = new LipShapes(sampleRate / fftSize);
  const spectrum = new Float32Array(analyser.frequencyBinCount);
  const mouths: Mouth[] = [];
  for (let seconds = frame; seconds < buffer.duration + 0.2; seconds += frame) {
    void context.suspend(seconds).then(() => {
      analyser.getFloatFrequencyData(spectrum);
      mouths.push(shapes.next(seconds, spectrum));
      return context.resume();
    });
  }
  await context.startRendering();
  return mouths;
}

const AT_REST: Pose = {
  mouth: CLOSED,
  smile: 0,
  blink: 0,
  breath: 0,
  brows: 0,
  gaze: { x: 0, y: 0 },
  head: { turn: 0, nod: 0, tilt: 0 },
};

/** A PNG of an avatar in each pose, however slowly this machine draws it. */
async function photograph(glb: string, poses: Partial<Pose>[]): Promise<string[]> {
  const avatar: Drawing = await loadAvatar(glb, () => {});
  stage.replaceChildren(avatar.element);
  return poses.map((pose) => {
    avatar.draw({ ...AT_REST, ...pose, mouth: { ...CLOSED, ...pose.mouth } });
    return (avatar.element as HTMLCanvasElement).toDataURL();
  });
}

Object.assign(window, { stage, troubles, start, call, mouthsFor, photograph });
