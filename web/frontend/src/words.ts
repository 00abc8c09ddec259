/** Everything that the page says, in the project's language or else the browser's. */

const en = {
  start: "Start talking",
  hangUp: "Hang up",
  unmute: "Turn the sound on",
  send: "Send",
  placeholder: "Or type a message",
  you: "You",
  fallback: "backup",
  noModel: "no model answered",
  idle: "Press the button and speak, or type below.",
  connecting: "Connecting…",
  listening: "Listening",
  thinking: "Thinking…",
  speaking: "Speaking",
  noMicrophone: "The microphone is not available. Allow it in the browser, or type below.",
  insecure: "Browsers give the microphone only to HTTPS pages and localhost. You can still type.",
  dropped: "The call has ended.",
  failed: "That did not work",
};

const zh: typeof en = {
  start: "开始对话",
  hangUp: "挂断",
  unmute: "打开声音",
  send: "发送",
  placeholder: "也可以输入文字",
  you: "你",
  fallback: "备用",
  noModel: "没有模型作答",
  idle: "点击按钮开始说话，或在下方输入文字。",
  connecting: "正在连接…",
  listening: "正在听",
  thinking: "正在思考…",
  speaking: "正在说",
  noMicrophone: "无法使用麦克风。请在浏览器中允许，或在下方输入文字。",
  insecure: "浏览器只允许 HTTPS 页面和 localhost 使用麦克风。你仍然可以输入文字。",
  dropped: "通话已结束。",
  failed: "操作失败",
};

const preferred = document.body.dataset.language || navigator.language;
export const language = preferred.startsWith("zh") ? "zh-CN" : "en";
export const words = language === "en" ? en : zh;
