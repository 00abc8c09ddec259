/** Redraws a part of the console only when its data has changed. */

const drawnJson = new WeakMap<HTMLElement, string>();

/** The link or button that had the focus gets it again. */
export function drawIfChanged(
  box: HTMLElement,
  source: unknown,
  children: () => (Node | string | false)[],
): void {
  const json = JSON.stringify([source]);
  if (drawnJson.get(box) === json) return;
  drawnJson.set(box, json);
  const controls = () => [...box.querySelectorAll<HTMLElement>("a, button")];
  const nameOf = (control: Element) => control.getAttribute("href") ?? control.textContent;
  const focused = controls().find((control) => control === document.activeElement);
  box.replaceChildren(...children().filter((child) => child !== false));
  const same = focused && controls().find((control) => nameOf(control) === nameOf(focused));
  same?.focus({ preventScroll: true });
}

/** Moves only the children that are out of place, so that the others keep focus and selection. */
export function arrange(box: HTMLElement, children: HTMLElement[]): void {
  const wanted = new Set<Element>(children);
  for (const old of [...box.children]) if (!wanted.has(old)) old.remove();
  children.forEach((child, place) => {
    if (box.children[place] !== child) box.insertBefore(child, box.children[place] ?? null);
  });
}

export function svg(tag: string, attributes: Record<string, string | number>): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}
