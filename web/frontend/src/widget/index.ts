/** `widget.js`: adds the widget to another site's page, and defines `window.nevermute`. */

import { Widget } from "./widget";

const script = document.currentScript as HTMLScriptElement | null;

if (!script?.dataset.project) {
  console.error('nevermute: load widget.js with <script src="…" data-project="1"></script>');
} else if (!document.querySelector("nevermute-widget")) {
  const { project, session, sessionUrl, lang } = script.dataset;
  const widget = new Widget({
    server: new URL(script.src).origin,
    project,
    session,
    sessionUrl,
    lang,
  });
  const nevermute = {
    open: (options?: { session?: string }) => widget.open(options?.session),
    close: () => widget.close(),
    reset: () => widget.reset(),
  };
  Object.assign(window, { nevermute });
}
