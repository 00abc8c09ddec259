/** The only way in to three.js, which is fetched only by a browser that can use it. */

import type { Drawing } from "../pose";
import { download } from "./download";
import { AvatarError } from "./trouble";

/** `onLost` is called if the browser later takes WebGL away. */
export async function loadAvatar(
  url: string,
  onLost: (error: AvatarError) => void,
): Promise<Drawing> {
  const canvas = document.createElement("canvas");
  const context = canvas.getContext("webgl2", { alpha: true, antialias: true });
  if (!context) throw new AvatarError("noWebGL", "this browser offers no WebGL 2");

  const [file, { Avatar, readModel }] = await Promise.all([download(url), import("./avatar")]);
  const model = await readModel(file);

  const lost = new AvatarError("noWebGL", "the WebGL context was lost");
  if (context.isContextLost()) throw lost;
  return new Avatar(model, canvas, context, () => onLost(lost));
}
