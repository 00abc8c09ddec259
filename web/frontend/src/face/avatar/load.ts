/** Loads an avatar. three.js is imported only through here, and only if the browser has WebGL. */

import type { FaceRenderer } from "../pose";
import { AvatarError } from "./fallback";

const STALL_SECONDS = 5;
const TOTAL_SECONDS = 30;

/** `onLost` is called if the WebGL context is lost later. */
export async function loadAvatar(
  url: string,
  onLost: (error: AvatarError) => void,
): Promise<FaceRenderer> {
  const canvas = document.createElement("canvas");
  const context = canvas.getContext("webgl2", { alpha: true, antialias: true });
  if (!context) throw new AvatarError("noWebGL", "this browser offers no WebGL 2");

  const [file, { Avatar, parseGlb }] = await Promise.all([download(url), import("./avatar")]);
  const model = await parseGlb(file);

  const lost = new AvatarError("noWebGL", "the WebGL context was lost");
  if (context.isContextLost()) throw lost;
  return new Avatar(model, canvas, context, () => onLost(lost));
}

/** Fetches the file. Gives up if the server stops sending, or takes too long in total. */
async function download(url: string): Promise<ArrayBuffer> {
  const abort = new AbortController();
  const giveUpAfter = (seconds: number) =>
    setTimeout(() => abort.abort(new Error("the download is too slow")), seconds * 1000);
  const deadline = giveUpAfter(TOTAL_SECONDS);
  let stall = giveUpAfter(STALL_SECONDS);
  try {
    const response = await fetch(url, { signal: abort.signal });
    if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
    const reader = response.body.getReader();
    const chunks = [];
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      chunks.push(read.value);
      clearTimeout(stall);
      stall = giveUpAfter(STALL_SECONDS);
    }
    return await new Blob(chunks).arrayBuffer();
  } catch (error) {
    throw abort.signal.reason ?? error;
  } finally {
    clearTimeout(deadline);
    clearTimeout(stall);
  }
}
