/** DOM helpers. Strings become text nodes, so outside text is never parsed as HTML. */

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

/** Call it before removing or hiding `from`, so that a keyboard user does not lose the focus. */
export function moveFocus(from: Element | undefined, to: HTMLElement): void {
  if (from?.contains(document.activeElement)) to.focus();
}

/** The decoded part of the URL after #, or the raw part if it cannot be decoded. */
export function urlFragment(): string {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1);
  }
}

/** A form with one password field, for a key or a token. */
export function secretForm(label: string, action: string, onSecret: (secret: string) => void) {
  const input = make("input", { type: "password", placeholder: label, ariaLabel: label });
  const onsubmit = (event: Event) => {
    event.preventDefault();
    onSecret(input.value.trim());
  };
  return make("form", { className: "secret", onsubmit }, input, make("button", {}, action));
}

/** Shows an error beside the field, and selects the field's text for another try. */
export function showFormError(form: HTMLFormElement, message: string): void {
  form.querySelector("small")?.remove();
  form.append(make("small", { role: "alert" }, message));
  form.querySelector("input")!.select();
}
