/** The engineer's panel: drills, health and each turn's timeline. The worker decides who gets it. */

import { button, byId, make, rejectSecret, secretForm } from "../shared/dom";
import { healthList, type Health } from "../shared/health";
import { get, hasCredential, useOperatorToken, type Problem } from "../shared/http";
import { translated } from "../shared/language";
import { recall, remember } from "../shared/memory";
import { stageNames, timeline, type Step, type Turn } from "../shared/timeline";
import type { Answer } from "./api";
import type { Line } from "./line";
import { settings } from "./settings";

const words = translated({
  drills: ["Break it, for this call only", "故障演练（仅影响本次通话）"],
  health: ["Health", "健康状况"],
  turns: ["Turns", "每轮时间线"],
  break: ["Break mid-sentence", "说到一半断开"],
  hang: ["Hang", "卡住"],
  "429": ["Throttle", "限流"],
  "503": ["Fail", "报错"],
  heal: ["Heal", "恢复"],
  needsCall: ["Start a call to run drills.", "开始通话后即可演练。"],
  token: ["Operator token", "运维令牌"],
  unlock: ["Unlock", "解锁"],
  wrongToken: ["That is not the operator's token.", "运维令牌不正确。"],
  unreachable: ["The server cannot be reached.", "无法连接服务器。"],
});

const DRILLS = {
  model: ["break", "hang", "429"],
  stt: ["hang", "503"],
  tts: ["break", "hang"],
} as const;
const MOST_TURNS = 50;

const panel = byId("inspector");
const toggle = byId<HTMLButtonElement>("inspecting");

export class Inspector {
  private readonly drills = make("fieldset", { disabled: true });
  private readonly remark = make("p", { className: "remark", role: "status" });
  private readonly health = make("div");
  private readonly turns = make("div", { className: "turns" });
  private readonly shown = new Map<string, HTMLElement>();

  constructor(private readonly line: () => Line) {
    if (!settings.inspects && location.hash !== "#inspect") return;
    toggle.hidden = false;
    toggle.onclick = () => this.open(panel.hidden === true);
    this.open(location.hash === "#inspect" || (recall<boolean>("inspecting") ?? false));
    for (const [chain, faults] of Object.entries(DRILLS)) {
      const name = make("span", { className: "kind" }, stageNames[chain as keyof typeof DRILLS]);
      const buttons = [...faults, "heal" as const].map((fault) => this.drillButton(chain, fault));
      this.drills.append(make("div", { id: `drill-${chain}` }, name, ...buttons));
    }
    const heading = (text: string) => make("h2", {}, text);
    panel.append(heading(words.drills), this.drills, this.remark, this.health);
    panel.append(heading(words.turns), this.turns);
    if (!settings.inspects) this.askForToken();
    this.show({ health: [] });
  }

  show({ turn, health }: { turn?: Turn; health?: Health[] }): void {
    if (turn) this.showTurn(turn);
    if (!health) return;
    this.drills.disabled = !health.length;
    this.remark.textContent = health.length ? "" : words.needsCall;
    this.health.replaceChildren(
      ...(health.length ? [make("h2", {}, words.health), healthList(health)] : []),
    );
    for (const each of this.drills.querySelectorAll("button")) {
      const isOn = ({ kind, drill }: Health) => each.value === `${kind} ${drill}`;
      if (!each.value.endsWith("heal")) each.ariaPressed = String(health.some(isOn));
    }
  }

  /** For a turn that was typed with no call. */
  showAnswer(heard: string, { reply, attempts, passages }: Answer): void {
    const steps = attempts.map(({ model, first_text, estimated_cost, usage, ...same }): Step => ({
      ...{ ...same, ...usage, stage: "model" },
      ...{ name: model, first: first_text, cost: estimated_cost },
    }));
    const id = String(performance.now());
    this.showTurn({ id, heard, reply, passages, steps, interrupted: false, first_audio: null });
  }

  private showTurn(turn: Turn): void {
    if (toggle.hidden || !turn.steps.length) return;
    const [earlier, drawn] = [this.shown.get(turn.id), timeline(turn)];
    if (earlier) earlier.replaceWith(drawn);
    else this.turns.prepend(drawn);
    this.shown.set(turn.id, drawn);
    for (const [id, old] of [...this.shown].slice(0, -MOST_TURNS)) {
      old.remove();
      this.shown.delete(id);
    }
  }

  private open(isOpen: boolean): void {
    panel.hidden = !isOpen;
    toggle.ariaExpanded = String(isOpen);
    remember("inspecting", isOpen);
  }

  private drillButton(chain: string, fault: keyof typeof words): HTMLElement {
    const drill = () =>
      this.line()
        .call?.ask("drill", { chain, fault: fault === "heal" ? null : fault })
        .catch((error) => (this.remark.textContent = error.message));
    return Object.assign(button(words[fault], drill), { value: `${chain} ${fault}` });
  }

  private askForToken(): void {
    const form = secretForm(words.token, words.unlock, async (token) => {
      try {
        await useOperatorToken(token);
      } catch (error) {
        const isWrong = (error as Problem).code === "unauthorized";
        return rejectSecret(form, isWrong ? words.wrongToken : words.unreachable);
      }
      form.remove();
      toggle.focus();
      this.show({ health: [] });
      this.line().redial();
    });
    panel.prepend(form);
    if (!hasCredential()) return;
    // The token outlasts a reload, but the request for the page does not carry it.
    get("/api/health").then(
      () => form.remove(),
      () => {},
    );
  }
}
