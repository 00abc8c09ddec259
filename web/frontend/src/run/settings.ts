/** The settings that the server embeds in the page as JSON. */

import type { FaceSettings } from "../face/index";
import { byId } from "../shared/dom";

interface Settings {
  project: string;
  face: FaceSettings;
  accent: string | null;
  /** Markdown, to be accepted before the microphone opens. */
  notice: string | null;
  records_audio: boolean;
  inspects: boolean;
  kiosk: boolean;
  hasKey: boolean;
  pushToTalk: boolean;
  mediaPorts: string;
  limits: { text: number };
}

export const settings: Settings = JSON.parse(byId("settings").textContent!);
