/** Draws Markdown. Raw HTML stays text, and nothing in it is fetched. */

import DOMPurify from "dompurify";
import { Marked, Tokenizer, type TokenizerExtension } from "marked";
import { SAFE_LINK } from "./cards";

const ALLOWED_TAGS =
  "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul";
const CHINESE_PUNCTUATION = /[\u3000-\u303f\uff00-\uffef“”]/;

/** CommonMark does not end bold between a punctuation mark and a letter, as in `**注意：**请`. */
const chineseBold: TokenizerExtension = {
  name: "chineseBold",
  level: "inline",
  tokenizer(source) {
    const [raw, text] = /^\*\*([^*\s][^*\n]*)\*\*/.exec(source) ?? [];
    if (!raw || !text || !CHINESE_PUNCTUATION.test(text)) return undefined;
    return { type: "strong", raw, text, tokens: this.lexer.inlineTokens(text) };
  },
};

// A tokenizer that returns undefined finds nothing. One that returns false leaves it to marked.
const parser = new Marked({
  breaks: true,
  extensions: [chineseBold],
  tokenizer: {
    html: () => undefined,
    tag: () => undefined,
    def: () => undefined, // or a line such as "[1]: Paris" would vanish
    del: (source) => (source.startsWith("~~") ? false : undefined), // "9~10" is a range
    url(source) {
      return Tokenizer.prototype.url.call(this, source.split(CHINESE_PUNCTUATION, 1)[0]!);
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
    if (!SAFE_LINK.test(link.getAttribute("href") ?? "")) link.replaceWith(...link.childNodes);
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
