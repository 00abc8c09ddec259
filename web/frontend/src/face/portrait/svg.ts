/** Builds and paints SVG elements. They use only presentation attributes, to suit a strict CSP. */

export type Attributes = Record<string, string | number>;

export function svg(tag: string, attributes: Attributes = {}, ...children: Element[]): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

export function group(...children: Element[]): SVGElement {
  return svg("g", {}, ...children);
}

export function transformed(transform: string, ...children: Element[]): SVGElement {
  return svg("g", { transform }, ...children);
}

/** Returns the children, drawn for the viewer's right, and their mirror image on the left. */
export function bothSides(...children: Element[]): SVGElement {
  const right = group(...children);
  const left = right.cloneNode(true) as Element;
  // The mirror image uses the original's gradients, so that no id appears twice.
  for (const definition of left.querySelectorAll("[id]")) definition.remove();
  return group(right, transformed("scale(-1 1)", left));
}

/** Sets an attribute only if it changes visibly, so that a part at rest costs no repaint. */
export function setAttr(element: Element, name: string, value: string | number): void {
  const rounded = `${value}`.replace(/-?\d*\.\d+(e-\d+)?/g, (n) => `${+Number(n).toFixed(2)}`);
  if (element.getAttribute(name) !== rounded) element.setAttribute(name, rounded);
}

export function translate(element: Element, x: number, y: number): void {
  setAttr(element, "transform", `translate(${x} ${y})`);
}

/** Several portraits can share a page, and ids are global to it. */
let definitionCount = 0;

export function fill(d: string, colour: string, opacity = 1): SVGElement {
  return svg("path", { d, fill: colour, "fill-opacity": opacity });
}

export function line(d: string, colour: string, width: number, opacity = 1): SVGElement {
  return svg("path", {
    d,
    fill: "none",
    stroke: colour,
    "stroke-width": width,
    "stroke-opacity": opacity,
  });
}

/** An oval that fades out from its centre. It uses a gradient: a blur is too slow without a GPU. */
export function softOval(
  [cx, cy, rx, ry]: readonly [number, number, number, number],
  colour: string,
  opacity: number,
): SVGElement {
  const falloff = [1, 0.85, 0.5, 0.15, 0].map((strength, i) =>
    svg("stop", { offset: i / 4, "stop-color": colour, "stop-opacity": strength * opacity }),
  );
  const definition = define("radialGradient", {}, ...falloff);
  return group(definition, svg("ellipse", { cx, cy, rx, ry, fill: url(definition) }));
}

/** A shape filled with a linear gradient, whose colours are evenly spaced between two points. */
export function gradient(
  d: string,
  [x1, y1, x2, y2]: readonly [number, number, number, number],
  ...colours: string[]
): SVGElement {
  const stops = colours.map((colour, i) =>
    svg("stop", { offset: i / (colours.length - 1), "stop-color": colour }),
  );
  const axis = { x1, y1, x2, y2, gradientUnits: "userSpaceOnUse" };
  const definition = define("linearGradient", axis, ...stops);
  return svg("g", { fill: url(definition) }, definition, svg("path", { d }));
}

/** Shows the children only inside the outline, which may change from frame to frame. */
export function clipped(outline: SVGElement, ...children: Element[]): SVGElement {
  const clip = define("clipPath", {}, outline);
  return svg("g", { "clip-path": url(clip) }, clip, ...children);
}

export function outline(d = ""): SVGElement {
  return svg("path", { d });
}

function define(...[tag, attributes, ...children]: Parameters<typeof svg>): SVGElement {
  return svg(tag, { ...attributes, id: `portrait-paint-${definitionCount++}` }, ...children);
}

function url(definition: Element): string {
  return `url(#${definition.id})`;
}
