/** The run page: a face, a call button, and a text box that works with or without a call. */

import { Face } from "../face/index";
import { Composer } from "../run/composer";
import { Connection } from "../run/connection";
import { Inspector } from "../run/inspector";
import { showNotice } from "../run/notices";
import { settings } from "../run/settings";
import { strings } from "../run/strings";
import { byId, urlFragment } from "../shared/dom";
import { PageError, setCredential } from "../shared/http";
import { language, translatePage } from "../shared/language";

translatePage(strings);
Object.assign(byId("language"), {
  href: `?lang=${language === "zh" ? "en" : "zh"}${location.hash === "#inspect" ? "#inspect" : ""}`,
  textContent: strings.otherLanguage,
});

// The key is in the URL fragment, which browsers do not send, so no server logs it.
const key = /^key=(.+)/.exec(urlFragment())?.[1];
if (key) {
  setCredential(key);
  history.replaceState(null, "", location.pathname + location.search);
}
// A browser does not reload the page when only the fragment changes.
addEventListener("hashchange", () => location.reload());

const face = new Face(byId("face"), settings.face, (reason, detail) =>
  showNotice("face", new PageError(reason, detail)),
);
const inspector: Inspector = new Inspector(() => connection);
const connection: Connection = new Connection(face, (update) => inspector.show(update));
new Composer(connection, (question, answer) => inspector.showAnswer(question, answer));
