/** Path data for the shapes that are tedious to write by hand. The face is centred on x = 0. */

type Point = readonly [x: number, y: number];

export function mix(from: number, to: number, amount: number): number {
  return from + (to - from) * amount;
}

/** A repeatable stand-in for a random number from 0 to 1: a look is the same on every visit. */
export function scatter(seed: number): number {
  return Math.abs(Math.sin(seed * 12.9898 + 4.1) * 43758.5453) % 1;
}

/** Closes a right half, given as one M and then only C commands, with its mirror image. */
export function symmetric(half: string): string {
  const [end, ...rest] = points(half).reverse().map(([x, y]) => `${-x} ${y}`);
  return `${half} L${end} C${rest.join(" ")}Z`;
}

/** A brush stroke along one cubic curve, or a stretch of it, that comes to a point at each end. */
export function taper(curve: string, width: number, from = 0, to = 1): string {
  const controls = points(curve);
  // Every corner is paid for on every frame, so a short stroke gets fewer.
  const [[x1, y1], [x2, y2]] = [along(controls, from), along(controls, to)];
  const steps = 6 + Math.round(Math.hypot(x2 - x1, y2 - y1) / 20);
  const left: string[] = [];
  const right: string[] = [];
  for (let step = 0; step <= steps; step++) {
    const t = mix(from, to, step / steps);
    const [x, y] = along(controls, t);
    const [nextX, nextY] = along(controls, t + 0.001);
    const heading = Math.atan2(nextY - y, nextX - x);
    const reach = (width / 2) * Math.sin((Math.PI * step) / steps);
    const [dx, dy] = [reach * Math.sin(heading), -reach * Math.cos(heading)];
    left.push(`${(x + dx).toFixed(2)} ${(y + dy).toFixed(2)}`);
    right.unshift(`${(x - dx).toFixed(2)} ${(y - dy).toFixed(2)}`);
  }
  return `M${left.join(" ")} ${right.join(" ")}Z`;
}

/** Strands of hair fanned between two cubic curves, each ragged around the stretch given. */
export function strands(
  [first, last]: readonly [string, string], count: number, width: number, from = 0, to = 1,
): string {
  const [starts, ends] = [points(first), points(last)];
  return Array.from({ length: count }, (_, index) => {
    const across = (index + 0.2 + 0.6 * scatter(index + count)) / count;
    const curve = starts.map((start, i) => between(start, ends[i]!, across)).join(" ");
    const trim = (seed: number) => 0.3 * (to - from) * scatter(index * seed + width);
    return taper(curve, width * (0.5 + scatter(index * 3)), from + trim(5), to - trim(7));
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

function between(from: Point, to: Point, amount: number): Point {
  return [mix(from[0], to[0], amount), mix(from[1], to[1], amount)];
}

/** De Casteljau's construction of a point on a Bézier curve. */
function along(controls: Point[], t: number): Point {
  if (controls.length === 1) return controls[0]!;
  return along(controls.slice(1).map((next, i) => between(controls[i]!, next, t)), t);
}
