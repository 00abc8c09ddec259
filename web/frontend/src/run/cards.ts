/** Draws a card that a tool has shown. */

import { make } from "../shared/dom";

export interface Card {
  title: string;
  text: string;
  picture: string | null;
  links: { label: string; url: string }[];
}

export const SAFE_LINK = /^(https?:\/\/|mailto:|tel:)/i;

const watchers: ((card: Card) => void)[] = [];

/** Calls `watcher` for each new card, but not for one that is drawn again after a reload. */
export function onCard(watcher: (card: Card) => void): void {
  watchers.push(watcher);
}

export function announceCard(card: Card): void {
  for (const watcher of watchers) watcher(card);
}

export function drawCard({ title, text, picture, links }: Card): HTMLElement {
  const anchors = links
    .filter(({ url }) => SAFE_LINK.test(url))
    .map(({ label, url }) =>
      make(
        "a",
        { href: url, target: "_blank", rel: "noopener noreferrer", className: "button" },
        label || url,
      ),
    );
  return make(
    "article",
    {},
    picture && drawPicture(picture),
    title && make("h3", {}, title),
    text && make("p", {}, text),
    anchors.length > 0 && make("footer", {}, ...anchors),
  );
}

function drawPicture(src: string): HTMLElement {
  const image = make("img", { referrerPolicy: "no-referrer", alt: "", src });
  image.onerror = () => image.remove();
  return image;
}
