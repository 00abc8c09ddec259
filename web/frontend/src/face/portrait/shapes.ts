/** Generates SVG path data for complex shapes. The face is centred on x = 0. */

type Point = readonly [x: number, y: number];

export function lerp(from: number, to: number, amount: number): number {
  return from + (to - from) * amount;
}

/** A pseudo-random number from 0 to 1, fixed by the seed, so a look is the same on every visit. */
export function seededRandom(seed: number): number {
  return Math.abs(Math.sin(seed * 12.9898 + 4.1) * 43758.5453) % 1;
}

/** Closes a right half, given as one M and then only C commands, with its mirror image. */
export function symmetric(half: string): string {
  const [end, ...rest] = points(half)
    .reverse()
    .map(([x, y]) => `${-x} ${y}`);
  return `${half} L${end} C${rest.join(" ")}Z`;
}

/** A stroke along a cubic curve, or a part of it, that narrows to a point at each end. */
export function taper(curve: string, width: number, from = 0, to = 1): string {
  const controls = points(curve);
  // Each vertex costs drawing time in every frame, so a short stroke gets fewer.
  const [[x1, y1], [x2, y2]] = [bezierPoint(controls, from), bezierPoint(controls, to)];
  const steps = 6 + Math.round(Math.hypot(x2 - x1, y2 - y1) / 20);
  const left: string[] = [];
  const right: string[] = [];
  for (let step = 0; step <= steps; step++) {
    const t = lerp(from, to, step / steps);
    const [x, y] = bezierPoint(controls, t);
    const [nextX, nextY] = bezierPoint(controls, t + 0.001);
    const heading = Math.atan2(nextY - y, nextX - x);
    const halfWidth = (width / 2) * Math.sin((Math.PI * step) / steps);
    const [dx, dy] = [halfWidth * Math.sin(heading), -halfWidth * Math.cos(heading)];
    left.push(`${(x + dx).toFixed(2)} ${(y + dy).toFixed(2)}`);
    right.unshift(`${(x - dx).toFixed(2)} ${(y - dy).toFixed(2)}`);
  }
  return `M${left.join(" ")} ${right.join(" ")}Z`;
}

/** Strands of hair between two cubic curves. Each runs from about `from` to about `to`. */
export function strands(
  [first, last]: readonly [string, string],
  count: number,
  width: number,
  from = 0,
  to = 1,
): string {
  const [starts, ends] = [points(first), points(last)];
  return Array.from({ length: count }, (_, index) => {
    const across = (index + 0.2 + 0.6 * seededRandom(index + count)) / count;
    const curve = starts.map((start, i) => lerpPoint(start, ends[i]!, across)).join(" ");
    const trim = (seed: number) => 0.3 * (to - from) * seededRandom(index * seed + width);
    return taper(curve, width * (0.5 + seededRandom(index * 3)), from + trim(5), to - trim(7));
  }).join("");
}

export function circle(x: number, y: number, radius: number): string {
  const halfTurn = `a${radius} ${radius} 0 1 1`;
  return `M${x - radius} ${y}${halfTurn} ${2 * radius} 0${halfTurn} ${-2 * radius} 0Z`;
}

function points(path: string): Point[] {
  const numbers = (path.match(/-?[\d.]+(e-\d+)?/g) ?? []).map(Number);
  return numbers.flatMap((x, i) => (i % 2 ? [] : [[x, numbers[i + 1]!] as const]));
}

function lerpPoint(from: Point, to: Point, amount: number): Point {
  return [lerp(from[0], to[0], amount), lerp(from[1], to[1], amount)];
}

/** De Casteljau's construction of a point on a Bézier curve. */
function bezierPoint(controls: Point[], t: number): Point {
  if (controls.length === 1) return controls[0]!;
  return bezierPoint(
    controls.slice(1).map((next, i) => lerpPoint(controls[i]!, next, t)),
    t,
  );
}
