/** The run page: a face, a call button, and a text box that works with or without a call. */

import { Face } from "../face/index";
import { Call } from "../run/call";
import { Composer } from "../run/composer";
import { showControls } from "../run/controls";
import { conversation } from "../run/conversation";
import { serveWidget } from "../run/host-page";
import { Inspector } from "../run/inspector";
import { runKiosk } from "../run/kiosk";
import { keepOverReload } from "../run/lifetime";
import { showNotice } from "../run/notices";
import { isOperator, onOperator } from "../run/operator";
import { answerProposals } from "../run/proposal";
import { settings } from "../run/settings";
import { strings } from "../run/strings";
import { applyAccent } from "../run/theme";
import { byId, urlFragment } from "../shared/dom";
import { currentCredential, get, onCredential, PageError, setAccessKey } from "../shared/http";
import { language, onLanguageChange, setLanguage, translatePage } from "../shared/language";

if (settings.accent) applyAccent(settings.accent);
translatePage(strings);
onLanguageChange(() => translatePage(strings));
byId("language").onclick = () => setLanguage(language === "zh" ? "en" : "zh");

// A key or a session is in the URL fragment, which browsers do not send, so no server logs it.
const [, kind, secret] = /^(key|session)=(.+)/.exec(urlFragment()) ?? [];
if (secret) history.replaceState(null, "", location.pathname + location.search);
if (secret && kind === "key") setAccessKey(secret);
// A browser does not reload the page when only the fragment changes.
addEventListener("hashchange", () => location.reload());

const face = new Face(byId("face"), settings.face, (reason, detail) => {
  if (!settings.face.photo) showNotice("face", new PageError(reason, detail));
  else if (isOperator) showNotice("face", new PageError("stillPhoto", detail));
});
if (isOperator) void explainRefusedFace();
onOperator(() => void explainRefusedFace());
if (settings.hasKey) {
  const unlockFace = () => face.unlock(currentCredential());
  unlockFace();
  onCredential(unlockFace);
  conversation.onIssued(() => face.unlock(conversation.session));
}
const inspector: Inspector = new Inspector(() => call);
const call: Call = new Call(face, (update) => inspector.show(update));
const composer = new Composer(call, (question, answer) => inspector.showAnswer(question, answer));
answerProposals(call, composer.outbox);
keepOverReload(call, composer, kind === "session" ? secret?.trim() : undefined);
if (settings.kiosk) runKiosk(call);
showControls(call, face);
if (parent !== window) serveWidget(call);

async function explainRefusedFace(): Promise<void> {
  const path = `/run/${encodeURIComponent(settings.project)}/face`;
  const { problem } = await get<{ problem?: string }>(path).catch(() => ({ problem: "" }));
  if (problem) showNotice("face", new PageError("badFile", problem));
}
