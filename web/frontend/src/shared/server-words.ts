/** Puts the server's English into Chinese: endings, health and errors. Any other text is kept. */

import { language } from "./language";

const SENTENCES = new Map([
  ["the visitor hung up", "访客挂断"],
  ["the visitor went silent", "访客长时间没有说话"],
  ["the visitor's connection broke", "访客连接中断"],
  ["the conversation went on in another call", "对话已在另一通话中继续"],
  ["the agent and the visitor were both gone", "坐席和访客均已断开"],
  ["no worker took over", "没有工作进程接手"],
  ["each agent that took over died", "接手的坐席均已中断"],
  ["there was no turn for 10 minutes", "10 分钟内没有新的对话"],
  ["the server stopped", "服务器已停止"],
  ["the room closed", "房间已关闭"],
  ["it had ended already", "通话此前已结束"],
  ["a tool ended it", "由工具结束"],
  ["it was transferred", "已转接"],
  ["it reached max-call-length", "已达通话时长上限"],
  ["it reached its per-call budget", "已达单次通话预算"],
  ["it reached its per-day budget", "已达每日预算"],
  ["a machine answered", "由答录机接听"],
  ["it left a voicemail", "已留下语音留言"],
  ["the number was busy", "对方占线"],
  ["nobody answered", "无人接听"],
  ["the call could not be placed", "无法拨出"],
  ["no agent was free", "没有空闲的坐席"],
  ["they hung up before the agent spoke", "对方在坐席开口前挂断"],
  ["no model answers", "没有模型回答"],
  ["there is no such call", "没有这个通话"],
  ["there is no such live call", "通话已不在进行中"],
  ["no agent is in such a room", "通话中没有坐席"],
  ["the agent did not reply, and may not have said it", "坐席没有响应，可能并未说出"],
  ["the conversation is still going on; delete it later", "对话仍在进行，请稍后再删除"],
]);

/** A cause in brackets may be a provider's own words, and may hold one of the later patterns. */
const PATTERNS: [RegExp, string][] = [
  [/^a turn failed \((.*)\)$/s, "一轮失败（$1）"],
  [/^(\d+) turns in a row failed \((.*)\)$/s, "连续 $1 轮失败（$2）"],
  [/^it is being rested \((.*)\)$/s, "暂停使用（$1）"],
  [/^it asked to be left alone for ([\d.]+)s more$/, "服务方要求再等待 $1 秒"],
  [/^transfer to (\S+)$/, "转接至 $1"],
  [/timeout: no progress for ([\d.]+)s/, "超时：$1 秒没有进展"],
  [/lost the race to (\S+) after ([\d.]+)s/, "$2 秒后被 $1 抢先"],
];

export function inPageLanguage(english: string): string {
  if (language !== "zh") return english;
  return (
    SENTENCES.get(english) ??
    PATTERNS.reduce((text, [pattern, chinese]) => text.replace(pattern, chinese), english)
  );
}
