/** Three small plots of the selected period. Each shows the whole period's figures above it. */

import { make } from "../shared/dom";
import { dateTime, dollars, percent, seconds } from "../shared/format";
import { strings } from "./strings";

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
    plot(trend, strings.voiceToVoice, seconds, [
      ["p50", (each) => each.p50],
      ["p95", (each) => each.p95],
    ]),
    plot(trend, strings.fallbackRate, percent, [
      [strings.fallback, rate("fallback")],
      [strings.failed, rate("failed")],
    ]),
    plot(trend, strings.cost, dollars, [
      [strings.useful, (each) => each.useful],
      [strings.wasted, (each) => each.wasted],
    ]),
  ];
}

function plot(trend: Trend, title: string, format: Format, series: Series[]): HTMLElement {
  const values = series.flatMap(([, read]) => trend.buckets.flatMap((each) => read(each) ?? []));
  const maximum = Math.max(0, ...values) || 1;
  const x = (at: number) =>
    LEFT + ((RIGHT - LEFT) * (at - trend.since)) / (trend.until - trend.since);
  const y = (value: number) => BOTTOM - ((BOTTOM - TOP) * value) / maximum;
  const chart = svg("svg", {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    role: "img",
    "aria-label": title,
  });
  for (const level of values.length ? [0, maximum / 2, maximum] : [0]) {
    chart.append(svg("path", { class: "rule", d: `M${LEFT} ${y(level)}H${RIGHT}` }));
    chart.append(label(format(level), LEFT - 6, y(level) + 3, "end"));
  }
  chart.append(label(dateTime(trend.since), LEFT, HEIGHT - 6, "start"));
  chart.append(label(dateTime(trend.until), RIGHT, HEIGHT - 6, "end"));
  if (!values.length) chart.append(label(strings.noData, (LEFT + RIGHT) / 2, HEIGHT / 2, "middle"));
  const legend = series.map(([name, read], index) => {
    const points = trend.buckets.flatMap((each) => {
      const value = read(each);
      return value === null ? [] : [`${x(each.at)} ${y(value)}`];
    });
    const tone = TONES[index]!;
    if (points.length) {
      chart.append(svg("path", { class: `line ${tone}`, d: `M${points.join("L")}` }));
      chart.append(svg("path", { class: `dots ${tone}`, d: `M${points.join("h0M")}h0` }));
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

function label(text: string, x: number, y: number, anchor: string): SVGElement {
  return Object.assign(svg("text", { x, y, "text-anchor": anchor }), { textContent: text });
}

function svg(tag: string, attributes: Record<string, string | number>): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}
