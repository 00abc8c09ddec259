/** Faces that do not move. They stand in for a photo or an avatar, without being someone else. */

import { download } from "./download";
import type { FaceRenderer } from "./pose";

const SVG = "http://www.w3.org/2000/svg";
const HEAD_AND_SHOULDERS =
  "M50 18a17 20 0 1 0 0 40a17 20 0 0 0 0-40M10 100c0-26 16-37 40-37s40 11 40 37";

export class Still implements FaceRenderer {
  constructor(readonly element: Element) {}

  draw(): void {}

  dispose(): void {}
}

export function silhouette(): Still {
  const [svg, path] = [document.createElementNS(SVG, "svg"), document.createElementNS(SVG, "path")];
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "xMidYMax");
  path.setAttribute("d", HEAD_AND_SHOULDERS);
  Object.assign(path.style, { fill: "currentColor", opacity: 0.12 });
  svg.append(path);
  return new Still(svg);
}

export async function loadStill(url: string, credential?: string): Promise<Still> {
  const picture = await createImageBitmap(new Blob([await download(url, credential)]));
  const { width, height } = picture;
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d")!.drawImage(picture, 0, 0);
  picture.close();
  // It fills the stage. The server has cropped it around the face.
  const style = { position: "absolute", top: 0, left: 0, objectFit: "cover" };
  Object.assign(canvas.style, { ...style, objectPosition: "50% 35%" });
  return new Still(canvas);
}
