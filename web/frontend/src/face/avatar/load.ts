/** The only way in to three.js, which is fetched only by a browser that can use it. */

import type { Drawing } from "../pose";
import { download } from "./download";
import { AvatarError } from "./trouble";

/** `onLost` is called if the browser later takes WebGL away. */
export async function loadAvatar(
  url: string,
  onLost: (error: AvatarError) => void,
): Promise<Drawing> {
  if (!("WebGL2RenderingContext" in window)) throw new AvatarError("noWebGL", "no WebGL 2");
  await download(url);
  throw new AvatarError("badFile", "not yet");
}
