/** The home page: a list of projects, each with its face. */

import type { FaceSettings } from "../face/index";
import { Motion } from "../face/motion";
import { Portrait, type Look } from "../face/portrait/index";
import { CLOSED, type FaceRenderer } from "../face/pose";
import { loadStill, silhouette } from "../face/still";
import { currentCredential, get } from "../shared/http";
import { translated, translatePage } from "../shared/language";

translatePage(
  translated({
    choose: ["Who would you like to talk to?", "你想和谁聊聊？"],
    console: ["Console", "控制台"],
    noProjects: ["No project here is public.", "这里没有公开的项目。"],
  }),
);

for (const stage of document.querySelectorAll<HTMLElement>(".stage")) {
  void get<FaceSettings>(stage.dataset.faceUrl!)
    .then(faceOf)
    .catch(silhouette)
    .then(({ element }) => stage.append(element));
}

async function faceOf({ look, photo, glb }: FaceSettings): Promise<FaceRenderer> {
  if (photo) return loadStill(photo.picture, currentCredential());
  if (glb) return silhouette(); // too large to load for a list
  const portrait = new Portrait(look as Look);
  portrait.draw({ ...new Motion().pose(0, "idle", CLOSED), blink: 0, smile: 0.6 });
  return portrait;
}
