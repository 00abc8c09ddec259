/** Builds elements. Strings become text nodes, so nothing from outside is ever markup. */

type Child = Node | string | false | null | undefined;

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child): child is Node | string => Boolean(child)));
  return element;
}

export function button(text: string, onclick: () => void, className = ""): HTMLButtonElement {
  return make("button", { type: "button", onclick, className }, text);
}

/** Call it before an element goes, or a keyboard would have to start again from the top. */
export function passFocus(from: Element | undefined, to: HTMLElement): void {
  if (from?.contains(document.activeElement)) to.focus();
}

/** What follows the address's #. A stray % stands for itself. */
export function fragment(): string {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1);
  }
}

/** A field for a key or a token. */
export function secretForm(label: string, action: string, use: (secret: string) => void) {
  const input = make("input", { type: "password", placeholder: label, ariaLabel: label });
  const onsubmit = (event: Event) => {
    event.preventDefault();
    use(input.value.trim());
  };
  return make("form", { className: "secret", onsubmit }, input, make("button", {}, action));
}

/** Says why beside the field, and leaves it ready for another try. */
export function rejectSecret(form: HTMLFormElement, why: string): void {
  form.querySelector("small")?.remove();
  form.append(make("small", { role: "alert" }, why));
  form.querySelector("input")!.select();
}
