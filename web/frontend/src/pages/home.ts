/** The home page: a list of projects, each with its portrait. */

import { Motion } from "../face/motion";
import { Portrait, type Look } from "../face/portrait/index";
import { CLOSED } from "../face/pose";
import { translated, translatePage } from "../shared/language";

translatePage(
  translated({
    choose: ["Who would you like to talk to?", "你想和谁聊聊？"],
    console: ["Console", "控制台"],
    noProjects: ["No project here is public.", "这里没有公开的项目。"],
  }),
);

for (const stage of document.querySelectorAll<HTMLElement>(".stage")) {
  const portrait = new Portrait(stage.dataset.look as Look);
  portrait.draw({ ...new Motion().pose(0, "idle", CLOSED), blink: 0, smile: 0.6 });
  stage.append(portrait.element);
}
