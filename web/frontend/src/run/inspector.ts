/** The debugging panel: drills, health and turn timelines. The worker decides who gets its data. */

import { button, byId, make, secretForm, showFormError } from "../shared/dom";
import { chainLabel, chainOf, healthList, type Health } from "../shared/health";
import { hasCredential, request, tryOperatorToken, type PageError } from "../shared/http";
import { onLanguageChange, translated } from "../shared/language";
import { tabStorage } from "../shared/storage";
import { timeline, type Step, type Turn } from "../shared/timeline";
import type { Answer } from "./api";
import type { Call } from "./call";
import { conversation } from "./conversation";
import { isOperator, noteOperator, onOperator } from "./operator";
import type { InspectorUpdate } from "./room";

const strings = translated({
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
  "speech-to-speech": ["break", "hang"],
  model: ["break", "hang", "429"],
  stt: ["hang", "503"],
  tts: ["break", "hang"],
} as const;
const MAX_TURNS = 50;

const panel = byId("inspector");
const toggle = byId<HTMLButtonElement>("inspecting");

export class Inspector {
  private readonly drills = make("fieldset", { disabled: true });
  private readonly statusText = make("p", { className: "remark", role: "status" });
  private readonly health = make("div");
  private readonly turns = make("div", { className: "turns" });
  private readonly turnElements = new Map<string, HTMLElement>();
  private lastHealth: Health[] = [];

  constructor(private readonly call: () => Call) {
    if (!isOperator && location.hash !== "#inspect") return;
    toggle.hidden = false;
    toggle.onclick = () => this.open(panel.hidden === true);
    this.open(location.hash === "#inspect" || (tabStorage.read<boolean>("inspecting") ?? false));
    this.draw();
    onLanguageChange(() => this.draw());
    onOperator(() => this.draw());
    // The token survives a reload, but the page request does not send it, so check it here.
    if (!isOperator && hasCredential())
      request("GET", "/api/inspector").then(noteOperator, () => {});
    conversation.onForget(() => {
      this.turns.replaceChildren();
      this.turnElements.clear();
    });
  }

  show({ turn, health }: InspectorUpdate): void {
    if (turn) this.showTurn(turn);
    if (!health) return;
    const hadSpeaker = this.hasSpeaker;
    this.lastHealth = health;
    if (hadSpeaker !== this.hasSpeaker) this.drawDrills();
    this.drills.disabled = !health.length;
    this.statusText.textContent = health.length ? "" : strings.needsCall;
    this.health.replaceChildren(
      ...(health.length ? [make("h2", {}, strings.health), healthList(health)] : []),
    );
    for (const each of this.drills.querySelectorAll("button")) {
      const isOn = (row: Health) => each.value === `${chainOf(row)} ${row.drill}`;
      if (!each.value.endsWith("heal")) each.ariaPressed = String(health.some(isOn));
    }
  }

  /** Shows the timeline of a turn that was typed outside a call. */
  showAnswer(heard: string, { reply, attempts, passages }: Answer): void {
    const steps = attempts.map(({ model, first_text, estimated_cost, usage, ...same }): Step => ({
      ...{ ...same, ...usage, stage: "model" },
      ...{ name: model, first: first_text, cost: estimated_cost },
    }));
    const id = String(performance.now());
    this.showTurn({ id, heard, reply, passages, steps, interrupted: false, first_audio: null });
  }

  private draw(): void {
    if (!isOperator) return panel.replaceChildren(this.tokenForm());
    this.drawDrills();
    const heading = (text: string) => make("h2", {}, text);
    panel.replaceChildren(heading(strings.drills), this.drills, this.statusText, this.health);
    panel.append(heading(strings.turns), this.turns);
    this.show({ health: this.lastHealth });
  }

  private get hasSpeaker(): boolean {
    return this.lastHealth.some((row) => row.speaks);
  }

  private drawDrills(): void {
    const chains = Object.keys(DRILLS) as (keyof typeof DRILLS)[];
    const rows = chains
      .filter((chain) => chain !== "speech-to-speech" || this.hasSpeaker)
      .map((chain) => {
        const name = make("span", { className: "kind" }, chainLabel(chain, this.lastHealth));
        const faults = [...DRILLS[chain], "heal" as const];
        const buttons = faults.map((fault) => this.drillButton(chain, fault));
        return make("div", { id: `drill-${chain}` }, name, ...buttons);
      });
    this.drills.replaceChildren(...rows);
  }

  private showTurn(turn: Turn): void {
    if (!isOperator || !turn.steps.length) return;
    const [previous, drawn] = [this.turnElements.get(turn.id), timeline(turn)];
    if (previous) previous.replaceWith(drawn);
    else this.turns.prepend(drawn);
    this.turnElements.set(turn.id, drawn);
    for (const [id, old] of [...this.turnElements].slice(0, -MAX_TURNS)) {
      old.remove();
      this.turnElements.delete(id);
    }
  }

  private open(isOpen: boolean): void {
    panel.hidden = !isOpen;
    panel.parentElement!.classList.toggle("inspecting", isOpen);
    toggle.ariaExpanded = String(isOpen);
    tabStorage.write("inspecting", isOpen);
  }

  private drillButton(chain: string, fault: keyof typeof strings): HTMLElement {
    const element = button(strings[fault], () => {
      const heals = fault === "heal" || element.ariaPressed === "true";
      this.call()
        .room?.rpc("drill", { chain, fault: heals ? null : fault })
        .catch((error) => (this.statusText.textContent = error.message));
    });
    return Object.assign(element, { value: `${chain} ${fault}` });
  }

  private tokenForm(): HTMLElement {
    const form = secretForm(strings.token, strings.unlock, async (token) => {
      try {
        await tryOperatorToken(token);
      } catch (error) {
        const isWrong = (error as PageError).code === "unauthorized";
        return showFormError(form, isWrong ? strings.wrongToken : strings.unreachable);
      }
      if (isOperator) return; // it was submitted twice
      toggle.focus();
      noteOperator();
      this.call().send("drop"); // only a new room can be an operator's
    });
    return form;
  }
}
