/** A test page with only the face. Its audio arrives over WebRTC, as LiveKit's does. */

import { loadAvatar } from "../../web/frontend/src/face/avatar/load";
import { Face, type FaceSettings } from "../../web/frontend/src/face/index";
import { MouthShapeEstimator } from "../../web/frontend/src/face/mouth-shapes";
import { loadPhoto, type PhotoFiles } from "../../web/frontend/src/face/photo/load";
import { CLOSED, type Mouth, type Pose } from "../../web/frontend/src/face/pose";

const stage = document.querySelector<HTMLElement>("#stage")!;
const troubles: [string, string][] = [];

function start(settings: FaceSettings): void {
  const face = new Face(stage, settings, (...report) => troubles.push(report));
  Object.assign(window, { face });
}

async function decode(context: BaseAudioContext, clip: string): Promise<AudioBuffer> {
  return context.decodeAudioData(await (await fetch(`/audio/${clip}.wav`)).arrayBuffer());
}

/** Simulates the agent's side of a call. `track` is the received audio, played by <audio>. */
async function call() {
  const context = new AudioContext();
  const destination = context.createMediaStreamDestination();
  // Like an agent, it sends silence between answers.
  const silence = new ConstantSourceNode(context, { offset: 0 });
  silence.connect(destination);
  silence.start();
  const track = await overWebRtc(destination.stream.getAudioTracks()[0]!);
  const speaker = Object.assign(new Audio(), { srcObject: new MediaStream([track]) });
  await speaker.play();

  let voice: AudioBufferSourceNode | undefined;
  const interrupt = () => voice?.stop();
  async function say(clip: string, { loop = false, seconds = Infinity } = {}) {
    const buffer = await decode(context, clip);
    const source = new AudioBufferSourceNode(context, { buffer, loop });
    interrupt();
    voice = source;
    source.connect(destination);
    source.start();
    if (seconds < Infinity) source.stop(context.currentTime + seconds);
    if (!loop) await new Promise((ended) => (source.onended = ended));
  }
  Object.assign(window, { track, speaker, say, interrupt });
}

async function overWebRtc(sent: MediaStreamTrack): Promise<MediaStreamTrack> {
  const [sender, receiver] = [new RTCPeerConnection(), new RTCPeerConnection()];
  Object.assign(window, { connections: [sender, receiver] });
  sender.onicecandidate = ({ candidate }) => candidate && receiver.addIceCandidate(candidate);
  receiver.onicecandidate = ({ candidate }) => candidate && sender.addIceCandidate(candidate);
  const connected = new Promise<void>((resolve) => {
    receiver.onconnectionstatechange = () => receiver.connectionState === "connected" && resolve();
  });
  sender.addTrack(sent);
  await sender.setLocalDescription();
  await receiver.setRemoteDescription(sender.localDescription!);
  await receiver.setLocalDescription();
  await sender.setRemoteDescription(receiver.localDescription!);
  await connected;
  return receiver.getReceivers()[0]!.track;
}

/** The mouth at 50 frames a second. It is computed offline, so machine load has no effect. */
async function mouthsFor(clip: string, gain: number): Promise<Mouth[]> {
  const [sampleRate, fftSize, frame] = [48_000, 1024, 0.02];
  const buffer = await decode(new OfflineAudioContext(1, 1, sampleRate), clip);
  const context = new OfflineAudioContext(1, buffer.length + sampleRate / 4, sampleRate);
  const source = new AudioBufferSourceNode(context, { buffer });
  const analyser = new AnalyserNode(context, { fftSize, smoothingTimeConstant: 0 });
  source.connect(new GainNode(context, { gain })).connect(analyser).connect(context.destination);
  source.start();

  const estimator = new MouthShapeEstimator(sampleRate / fftSize);
  const spectrum = new Float32Array(analyser.frequencyBinCount);
  const mouths: Mouth[] = [];
  for (let seconds = frame; seconds < buffer.duration + 0.2; seconds += frame) {
    void context.suspend(seconds).then(() => {
      analyser.getFloatFrequencyData(spectrum);
      mouths.push(estimator.next(seconds, spectrum));
      return context.resume();
    });
  }
  await context.startRendering();
  return mouths;
}

const REST_POSE: Pose = {
  mouth: CLOSED,
  smile: 0,
  blink: 0,
  breath: 0,
  brows: 0,
  gaze: { x: 0, y: 0 },
  head: { turn: 0, nod: 0, tilt: 0 },
};

/** A PNG of an avatar or photo in each pose. No frame rate is checked, so a slow machine works. */
async function photograph(source: string | PhotoFiles, poses: Partial<Pose>[]): Promise<string[]> {
  const ignore = () => {};
  const avatar = await (typeof source === "string"
    ? loadAvatar(source, ignore)
    : loadPhoto(source, ignore));
  stage.replaceChildren(avatar.element);
  return poses.map((pose) => {
    avatar.draw({ ...REST_POSE, ...pose, mouth: { ...CLOSED, ...pose.mouth } });
    return (avatar.element as HTMLCanvasElement).toDataURL();
  });
}

Object.assign(window, { stage, troubles, start, call, mouthsFor, photograph });
