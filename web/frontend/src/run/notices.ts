/** Error notices that tell the visitor, in their language, what went wrong and what to do. */

import { button, byId, make, moveFocus, secretForm, showFormError } from "../shared/dom";
import { hasCredential, PageError, setAccessKey } from "../shared/http";
import { onLanguageChange, translated } from "../shared/language";
import { conversation } from "./conversation";
import { isOperator, onOperator } from "./operator";
import { settings } from "./settings";

/** Each category shows at most one notice at a time. */
export type Category = "call" | "microphone" | "face" | "message" | "session";

const { mediaPorts, limits } = settings;
const strings = translated({
  retry: ["Try again", "重试"],
  dismiss: ["Dismiss", "关闭"],
  key: ["Access key", "访问密钥"],
  wrongKey: ["That key was not accepted.", "密钥不正确。"],
  unlock: ["Continue", "继续"],
  unknown: ["That did not work.", "操作失败。"],
});
const explanations: Record<string, string | undefined> = translated({
  busy: [
    "No agent is free: the worker is busy or not running. You can still type.",
    "暂时没有空闲的坐席：工作进程繁忙或未运行。你仍然可以输入文字。",
  ],
  livekit_unavailable: [
    "Voice calls are not available right now. You can still type.",
    "语音通话暂不可用。你仍然可以输入文字。",
  ],
  no_signalling: [
    "This device cannot reach the LiveKit server. You can still type.",
    "此设备无法连接 LiveKit 服务器。你仍然可以输入文字。",
  ],
  no_media: [
    `Audio cannot get through: a firewall or VPN may be blocking the media ports (${mediaPorts}). You can still type.`,
    `音频无法连通：防火墙或 VPN 可能拦截了媒体端口（${mediaPorts}）。你仍然可以输入文字。`,
  ],
  unreachable: [
    "The server cannot be reached. Check your network.",
    "无法连接服务器，请检查网络。",
  ],
  lost: ["The call was lost. You can still type.", "通话已中断。你仍然可以输入文字。"],
  stalled: [
    "The voice connection is down, so answers are typed for now.",
    "语音连接已中断，暂时改用文字回答。",
  ],
  no_voice: [
    "The agent's voice is not working. Please read its answers here.",
    "语音合成暂不可用，请在此阅读回答。",
  ],
  budget_exceeded: [
    "This service has reached its usage limit. Please come back later.",
    "此服务的用量已达上限，请稍后再来。",
  ],
  needs_link: [
    "This link has expired, or its conversation is over. Get a new one from the site that sent you here.",
    "此链接已过期，或其对话已结束。请回到原网站获取新链接。",
  ],
  no_session: ["This site could not start a conversation.", "此网站未能开始对话。"],
  expired: [
    "The earlier conversation has expired, so this is a new one.",
    "之前的对话已过期，现在是一段新对话。",
  ],
  typed_handover: [
    "A member of staff has been asked for. They can join only a voice call.",
    "已请求人工协助。工作人员只能加入语音通话。",
  ],
  key_required: ["This page needs an access key.", "此页面需要访问密钥。"],
  rate_limited: ["Too many requests. Please wait a minute.", "请求过于频繁，请稍等一分钟。"],
  too_many_sessions: ["The server is full. Please come back later.", "服务器已满，请稍后再来。"],
  all_models_failed: ["No model can answer right now.", "目前没有模型可以作答。"],
  models_misconfigured: ["The models are not set up correctly.", "模型配置有误。"],
  request_rejected: ["The models refused this message.", "模型拒绝了这条消息。"],
  refused: ["The agent could not take this message.", "这条消息未被接收。"],
  text_too_long: [
    `A message is limited to ${limits.text} characters.`,
    `每条消息不能超过 ${limits.text} 个字符。`,
  ],
  bad_image: ["That file is not a picture that can be opened.", "无法将这个文件作为图片打开。"],
  too_many_pictures: [
    "A question is limited to four pictures. Ask about these first.",
    "每个问题最多附带四张图片，请先就已发送的图片提问。",
  ],
  insecure: [
    "Browsers give the microphone only to HTTPS pages and localhost. You can type instead.",
    "浏览器只允许 HTTPS 页面和 localhost 使用麦克风。你可以改用文字输入。",
  ],
  NotAllowedError: [
    "The microphone was refused. Allow it in the address bar, or type instead.",
    "麦克风权限被拒绝。请在地址栏中允许，或改用文字输入。",
  ],
  not_delegated: [
    'The site around this page withholds the microphone (allow="microphone"). You can type instead.',
    '嵌入此页面的网站未开放麦克风（allow="microphone"）。你可以改用文字输入。',
  ],
  NotFoundError: [
    "No microphone was found. Connect one, or type instead.",
    "没有找到麦克风。请连接麦克风，或改用文字输入。",
  ],
  no_microphone: [
    "The microphone cannot be opened; another program may be using it. You can type instead.",
    "无法打开麦克风，可能正被其他程序占用。你可以改用文字输入。",
  ],
  microphone_lost: [
    "The microphone was unplugged, or is no longer allowed. You can type instead.",
    "麦克风已断开，或权限已被收回。你可以改用文字输入。",
  ],
  not_published: [
    "The microphone's sound is not getting through. You can type instead.",
    "麦克风的声音未能送达。你可以改用文字输入。",
  ],
  badFile: [
    "Showing the portrait, since the face's file cannot be used.",
    "形象文件无法使用，已改用插画形象。",
  ],
  noWebGL: [
    "Showing the portrait, since this browser has no WebGL.",
    "此浏览器不支持 WebGL，已改用插画形象。",
  ],
  slowWebGL: [
    "Showing the portrait, since this face is too slow on this device.",
    "此设备显示该形象太慢，已改用插画形象。",
  ],
  stillPhoto: ["The photo could not be kept moving on this device.", "此设备未能让照片保持动态。"],
  no_avatar: [
    "Showing the portrait, since the video avatar did not start.",
    "视频形象未能启动，已改用插画形象。",
  ],
});

/** Trying again would not help, or not soon. */
const FINAL = ["needs_link", "budget_exceeded"];

const shown = new Map<Category, { notice: HTMLElement; redraw: () => void }>();

onLanguageChange(() => [...shown.values()].forEach(({ redraw }) => redraw()));
onOperator(() => shown.get("face")?.redraw());
conversation.onForget(() => (["call", "message", "session"] as const).forEach(dismiss));

export function dismiss(category: Category): void {
  const notice = shown.get(category)?.notice;
  moveFocus(notice, byId("captions"));
  notice?.remove();
  shown.delete(category);
}

export function showNotice(category: Category, error: unknown, retry?: () => void): void {
  const { code, message } = error instanceof PageError ? error : new PageError("", String(error));
  const explanation = explanations[code];
  const unlock = (key: string) => {
    setAccessKey(key);
    retry?.();
  };
  // The server writes its messages for visitors. An exception's text is for the operator.
  const isDetailed = isOperator || (!explanation && error instanceof PageError);
  const form = code === "key_required" && secretForm(strings.key, strings.unlock, unlock);
  const notice = make(
    "div",
    { className: `notice ${category}`, role: "alert" },
    make("p", {}, explanation ?? strings.unknown, isDetailed && make("small", {}, message)),
    form || (retry && !FINAL.includes(code) && button(strings.retry, retry)),
    Object.assign(
      button("×", () => dismiss(category), "round quiet"),
      { ariaLabel: strings.dismiss },
    ),
  );
  dismiss(category);
  shown.set(category, { notice, redraw: () => showNotice(category, error, retry) });
  byId("notices").append(notice);
  if (!form) return;
  form.querySelector("input")!.focus();
  if (hasCredential()) showFormError(form, strings.wrongKey);
}
