/** Three small plots over the chosen period, each headed by its figures for the whole of it. */

import { make } from "../shared/dom";
import { dollars, percent, seconds } from "../shared/format";
import { words } from "./words";

interface Summary {
  turns: number;
  p50: number | null;
  p95: number | null;
  fallback: number;
  failed: number;
  useful: number;
  wasted: number;
}

export interface Trend {
  since: number;
  until: number;
  whole: Summary;
  buckets: (Summary & { at: number })[];
}

type Series = [name: string, read: (summary: Summary) => number | null];
type Format = (value: number | null) => string;

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [340, 130, 62, 332, 10, 108];
const TONES = ["good", "warning"];

export function plots(trend: Trend): HTMLElement[] {
  const rate = (key: "fallback" | "failed") => (each: Summary) =>
    each.turns ? each[key] / each.turns : null;
  return [
    plot(trend, words.voiceToVoice, seconds, [
      ["p50", (each) => each.p50],
      ["p95", (each) => each.p95],
    ]),
    plot(trend, words.fallbackRate, percent, [
      [words.fallback, rate("fallback")],
      [words.failed, rate("failed")],
    ]),
    plot(trend, words.cost, dollars, [
      [words.useful, (each) => each.useful],
      [words.wasted, (each) => each.wasted],
    ]),
  ];
}

function plot(trend: Trend, title: string, format: Format, series: Series[]): HTMLElement {
  const values = series.flatMap(([, read]) => trend.buckets.flatMap((each) => read(each) ?? []));
  const most = Math.max(0, ...values) || 1;
  const x = (at: number) =>
    LEFT + ((RIGHT - LEFT) * (at - trend.since)) / (trend.until - trend.since);
  const y = (value: number) => BOTTOM - ((BOTTOM - TOP) * value) / most;
  const chart = shape("svg", {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    role: "img",
    "aria-label": title,
  });
  for (const level of values.length ? [0, most / 2, most] : [0]) {
    chart.append(shape("path", { class: "rule", d: `M${LEFT} ${y(level)}H${RIGHT}` }));
    chart.append(label(format(level), LEFT - 6, y(level) + 3, "end"));
  }
  chart.append(label(moment(trend.since), LEFT, HEIGHT - 6, "start"));
  chart.append(label(moment(trend.until), RIGHT, HEIGHT - 6, "end"));
  if (!values.length) chart.append(label(words.noData, (LEFT + RIGHT) / 2, HEIGHT / 2, "middle"));
  const legend = series.map(([name, read], index) => {
    const points = trend.buckets.flatMap((each) => {
      const value = read(each);
      return value === null ? [] : [`${x(each.at)} ${y(value)}`];
    });
    const tone = TONES[index]!;
    if (points.length) {
      chart.append(shape("path", { class: `line ${tone}`, d: `M${points.join("L")}` }));
      chart.append(shape("path", { class: `dots ${tone}`, d: `M${points.join("h0M")}h0` }));
    }
    return make("span", { className: tone }, make("b", {}, format(read(trend.whole))), ` ${name}`);
  });
  return make(
    "section",
    { className: "card" },
    make("h2", {}, title),
    make("p", {}, ...legend),
    chart,
  );
}

export function moment(unixTime: number): string {
  const parts = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" } as const;
  return new Date(1000 * unixTime).toLocaleString(document.documentElement.lang, parts);
}

function label(text: string, x: number, y: number, anchor: string): SVGElement {
  return Object.assign(shape("text", { x, y, "text-anchor": anchor }), { textContent: text });
}

function shape(tag: string, attributes: Record<string, string | number>): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}
