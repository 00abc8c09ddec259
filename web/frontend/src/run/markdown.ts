/** Draws Markdown. Raw HTML stays text, and nothing in it is fetched. */

import DOMPurify from "dompurify";
import { Marked, Tokenizer, type Token } from "marked";
import { SAFE_LINK } from "./cards";

const ALLOWED_TAGS =
  "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul";
const CHINESE_PUNCTUATION = /[\u3000-\u303f\uff00-\uffef“”]/;
/** Chinese has no spaces, so its first character or punctuation mark ends a bare address. */
const END_OF_URL = new RegExp(`${CHINESE_PUNCTUATION.source}|[\\p{Script=Han}‘’…—]`, "u");
/** Asterisks that hide digits or multiply: `138****5678`, `2**8`, `a*b`. */
const LITERAL_ASTERISKS = /\*{4,}|\d\*+(?=\d)|[a-z\d)]\*(?=[a-z\d(])/gi;

/** CommonMark does not end bold between a punctuation mark and a letter, as in `**注意：**请`. */
function chineseBold(source: string, masked: string, parse: (text: string) => Token[]) {
  const [found, marks] = /^(\*{2,3})[^*\s][^*\n]*\1/.exec(masked) ?? [];
  if (!found || !CHINESE_PUNCTUATION.test(found)) return false;
  const raw = source.slice(0, found.length);
  const type = marks === "**" ? "strong" : "em"; // three asterisks are italics around bold
  const text = type === "strong" ? raw.slice(2, -2) : raw.slice(1, -1);
  return { type, raw, text, tokens: parse(text) } as const;
}

// A tokenizer that returns undefined finds nothing. One that returns false leaves it to marked.
const parser = new Marked({
  breaks: true,
  hooks: {
    // Marked looks for the end of emphasis in this copy of the text.
    emStrongMask: (text) => text.replace(LITERAL_ASTERISKS, (found) => "a".repeat(found.length)),
  },
  tokenizer: {
    html: () => undefined,
    tag: () => undefined,
    def: () => undefined, // or a line such as "[1]: Paris" would vanish
    del: (source) => (source.startsWith("~~") ? false : undefined), // "9~10" is a range
    emStrong(source, wholeMasked) {
      const masked = wholeMasked.slice(-source.length);
      if (masked[0] !== source[0]) return undefined;
      return chineseBold(source, masked, (text) => this.lexer.inlineTokens(text));
    },
    url(source) {
      return Tokenizer.prototype.url.call(this, source.split(END_OF_URL, 1)[0]!);
    },
  },
  renderer: { checkbox: ({ checked }) => (checked ? "☑ " : "☐ ") },
  walkTokens(token) {
    // A picture's address could carry the conversation to any server, with no click.
    if (token.type === "image") token.type = "link";
  },
});

export function drawMarkdown(target: HTMLElement, text: string): void {
  const drawn = DOMPurify.sanitize(parser.parse(text, { async: false }), {
    ALLOWED_TAGS: ALLOWED_TAGS.split(" "),
    ALLOWED_ATTR: ["href", "start", "align"],
    RETURN_DOM_FRAGMENT: true,
  });
  if (!drawn) return void (target.textContent = text);
  for (const link of drawn.querySelectorAll("a")) {
    const address = link.getAttribute("href") ?? "";
    if (!link.textContent.trim()) link.textContent = address;
    if (!SAFE_LINK.test(address)) link.replaceWith(...link.childNodes);
    else Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  updateChildren(target, drawn);
}

/** Keeps the nodes that have not changed, so that a link can be clicked while the text grows. */
function updateChildren(target: Node, wanted: Node): void {
  const [olds, news] = [[...target.childNodes], [...wanted.childNodes]];
  for (const [index, fresh] of news.entries()) {
    const old = olds[index];
    if (!old) target.appendChild(fresh);
    else if (old.cloneNode().isEqualNode(fresh.cloneNode())) updateChildren(old, fresh);
    else old.replaceWith(fresh);
  }
  for (const old of olds.slice(news.length)) old.remove();
}
