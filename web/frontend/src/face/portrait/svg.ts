/** SVG elements, built with presentation attributes only, to suit a strict CSP. */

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

export function placed(transform: string, ...children: Element[]): SVGElement {
  return svg("g", { transform }, ...children);
}

/** Art for the viewer's right, and its reflection on the left. */
export function bothSides(...children: Element[]): SVGElement {
  const right = group(...children);
  const left = right.cloneNode(true) as Element;
  // The reflection borrows the original's gradients, so that no id appears twice.
  for (const definition of left.querySelectorAll("[id]")) definition.remove();
  return group(right, placed("scale(-1 1)", left));
}

/** Sets an attribute only if it changes visibly, so that a part at rest costs no repaint. */
export function update(element: Element, name: string, value: string | number): void {
  const rounded = `${value}`.replace(/-?\d*\.\d+(e-\d+)?/g, (n) => `${+Number(n).toFixed(2)}`);
  if (element.getAttribute(name) !== rounded) element.setAttribute(name, rounded);
}

export function shift(element: Element, x: number, y: number): void {
  update(element, "transform", `translate(${x} ${y})`);
}
