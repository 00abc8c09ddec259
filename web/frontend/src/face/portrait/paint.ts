/** Ways to put colour down. Softness comes from gradients: a blur is too slow without a GPU. */

import { group, svg } from "./svg";

/** Several portraits can share a page, and ids are global to it. */
let definitions = 0;

export function fill(d: string, colour: string, opacity = 1): SVGElement {
  return svg("path", { d, fill: colour, "fill-opacity": opacity });
}

export function line(d: string, colour: string, width: number, opacity = 1): SVGElement {
  return svg("path", { d, fill: "none", stroke: colour, "stroke-width": width,
    "stroke-opacity": opacity });
}

/** An airbrushed oval, strongest at its centre. */
export function glow(
  [cx, cy, rx, ry]: readonly [number, number, number, number], colour: string, opacity: number,
): SVGElement {
  const falloff = [1, 0.85, 0.5, 0.15, 0].map((strength, i) =>
    svg("stop", { offset: i / 4, "stop-color": colour, "stop-opacity": strength * opacity }));
  const gradient = define("radialGradient", {}, ...falloff);
  return group(gradient, svg("ellipse", { cx, cy, rx, ry, fill: url(gradient) }));
}

/** A shape that runs through the colours given, evenly, from one point to another. */
export function blend(
  d: string, [x1, y1, x2, y2]: readonly [number, number, number, number], ...colours: string[]
): SVGElement {
  const stops = colours.map((colour, i) =>
    svg("stop", { offset: i / (colours.length - 1), "stop-color": colour }));
  const axis = { x1, y1, x2, y2, gradientUnits: "userSpaceOnUse" };
  const gradient = define("linearGradient", axis, ...stops);
  return svg("g", { fill: url(gradient) }, gradient, svg("path", { d }));
}

/** Shows the children only inside the outline, which may change from frame to frame. */
export function inside(outline: SVGElement, ...children: Element[]): SVGElement {
  const clip = define("clipPath", {}, outline);
  return svg("g", { "clip-path": url(clip) }, clip, ...children);
}

export function outline(d = ""): SVGElement {
  return svg("path", { d });
}

function define(...[tag, attributes, ...children]: Parameters<typeof svg>): SVGElement {
  return svg(tag, { ...attributes, id: `portrait-paint-${definitions++}` }, ...children);
}

function url(definition: Element): string {
  return `url(#${definition.id})`;
}
