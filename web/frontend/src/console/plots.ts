/** Three small plots of the selected period. Each figure and each point links to its calls. */

import { make } from "../shared/dom";
import { dateTime, dollars, percent, seconds } from "../shared/format";
import { listAddress, type View } from "./address";
import { svg } from "./drawing";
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
  width: number;
  whole: Summary;
  buckets: (Summary & { at: number })[];
}

type Series = [
  name: string,
  read: (summary: Summary) => number | null,
  calls?: (value: number) => View,
];
type Format = (value: number | null) => string;

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [340, 130, 62, 332, 10, 108];
const TONES = ["good", "warning"];

/** With `hasUnpriced`, a cost of zero is not known to be zero. */
export function plots(trend: Trend, hasUnpriced: boolean): HTMLElement[] {
  const slower = (wait: number) => ({ slower_than: String(Math.floor(100 * wait) / 100) });
  const known = (cost: number) => (hasUnpriced ? cost || null : cost);
  const rate = (key: "fallback" | "failed") => (each: Summary) =>
    each.turns ? each[key] / each.turns : null;
  return [
    plot(trend, strings.voiceToVoice, seconds, [
      ["p50", (each) => each.p50, slower],
      ["p95", (each) => each.p95, slower],
    ]),
    plot(trend, strings.fallbackRate, percent, [
      [strings.fallback, rate("fallback"), () => ({ outcome: "fallback" })],
      [strings.failed, rate("failed"), () => ({ outcome: "failed" })],
    ]),
    plot(trend, strings.cost, dollars, [
      [strings.useful, (each) => known(each.useful)],
      [strings.wasted, (each) => known(each.wasted), () => ({ outcome: "wasted" })],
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
    role: "group",
    "aria-label": title,
  });
  for (const level of values.length ? [0, maximum / 2, maximum] : [0]) {
    chart.append(svg("path", { class: "rule", d: `M${LEFT} ${y(level)}H${RIGHT}` }));
    chart.append(label(format(level), LEFT - 6, y(level) + 3, "end"));
  }
  chart.append(label(dateTime(trend.since), LEFT, HEIGHT - 6, "start"));
  chart.append(label(dateTime(trend.until), RIGHT, HEIGHT - 6, "end"));
  if (!values.length) chart.append(label(strings.noData, (LEFT + RIGHT) / 2, HEIGHT / 2, "middle"));
  const legend = series.map(([name, read, calls], index) => {
    const address = (value: number | null, since: number, until?: number) =>
      listAddress({
        ...calls?.(value ?? 0),
        since: String(Math.floor(since)),
        until: until ? String(Math.ceil(until)) : "",
      });
    const points = trend.buckets.flatMap((each) => {
      const value = read(each);
      return value === null ? [] : [{ at: each.at, value, place: `${x(each.at)} ${y(value)}` }];
    });
    const [tone, half] = [TONES[index]!, trend.width / 2];
    const line = points.map(({ place }) => place).join("L");
    if (line) chart.append(svg("path", { class: `line ${tone}`, d: `M${line}` }));
    for (const { at, value, place } of points) {
      const link = svg("a", { href: address(value, at - half, at + half), tabindex: -1 });
      const tip = svg("title", {});
      tip.textContent = `${dateTime(at)} · ${format(value)} ${name}`;
      link.append(tip, svg("path", { class: `dots ${tone}`, d: `M${place}h0` }));
      chart.append(link);
    }
    const whole = read(trend.whole);
    const href = address(whole, trend.since);
    return make("a", { className: tone, href }, make("b", {}, format(whole)), ` ${name}`);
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
