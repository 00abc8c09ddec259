/** The run page's translated strings. Error messages are in notices.ts. */

import { translated } from "../shared/language";

export const strings = translated({
  start: ["Start talking", "开始对话"],
  hangUp: ["Hang up", "挂断"],
  soundOn: ["Turn the sound on", "打开声音"],
  mute: ["Mute the microphone", "麦克风静音"],
  talk: ["Hold to talk", "按住说话"],
  microphone: ["Microphone", "麦克风"],
  send: ["Send", "发送"],
  attach: ["Attach a picture", "添加图片"],
  removePicture: ["Remove the picture", "移除图片"],
  picture: ["A picture", "一张图片"],
  askAboutIt: ["Now ask about it.", "现在可以问关于它的问题了。"],
  placeholder: ["Type a message", "输入消息"],
  hint: ["Start talking, or type below.", "点击“开始对话”，或在下方输入文字。"],
  conversation: ["Conversation", "对话"],
  inspector: ["Inspector", "调试面板"],
  otherLanguage: ["中文", "English"],
  you: ["You", "你"],
  fallback: ["backup", "备用"],
  noModel: ["no model answered", "没有模型作答"],
  interrupted: ["interrupted", "被打断"],
  idle: ["Ready when you are", "随时可以开始"],
  connecting: ["Connecting…", "正在连接…"],
  reconnecting: ["Reconnecting…", "正在重新连接…"],
  listening: ["Listening", "正在听"],
  thinking: ["Thinking…", "正在思考…"],
  lookingUp: ["Looking it up…", "正在查询…"],
  speaking: ["Speaking", "正在说"],
});
