/** The run page: a face, one button for a call, and a box to type in with or without one. */

import { Face } from "../face/index";
import { Composer } from "../run/composer";
import { Inspector } from "../run/inspector";
import { Line } from "../run/line";
import { explain } from "../run/notices";
import { settings } from "../run/settings";
import { words } from "../run/words";
import { byId, fragment } from "../shared/dom";
import { Problem, useCredential } from "../shared/http";
import { language, translatePage } from "../shared/language";

translatePage(words);
Object.assign(byId("language"), {
  href: `?lang=${language === "zh" ? "en" : "zh"}${location.hash === "#inspect" ? "#inspect" : ""}`,
  textContent: words.otherLanguage,
});

// After the #, a key reaches no server's log.
const key = /^key=(.+)/.exec(fragment())?.[1];
if (key) {
  useCredential(key);
  history.replaceState(null, "", location.pathname + location.search);
}
// A browser loads nothing when only that part of the address is edited.
addEventListener("hashchange", () => location.reload());

const face = new Face(byId("face"), settings.face, (trouble, detail) =>
  explain("face", new Problem(trouble, detail)),
);
const inspector: Inspector = new Inspector(() => line);
const line: Line = new Line(face, (news) => inspector.show(news));
new Composer(line, (question, answer) => inspector.showAnswer(question, answer));
