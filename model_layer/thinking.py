"""Takes `<think>` blocks out of streamed text, wherever the chunks happen to split them."""

import re

_NAMES = ("think", "thinking", "thought")
_TAGS = [f"<{slash}{name}>" for name in _NAMES for slash in ("", "/")]
_TAG = re.compile("|".join(_TAGS), re.IGNORECASE)


class ThinkFilter:
    def __init__(self) -> None:
        self._held = ""
        self._thinking = False
        self._spoke = False
        self._after_tag = False

    def feed(self, chunk: str) -> str:
        text, shown = self._held + chunk, ""
        while tag := _TAG.search(text):
            shown += self._visible(text[: tag.start()])
            self._thinking, self._after_tag = not tag[0].startswith("</"), True
            text = text[tag.end() :]
        start = text.rfind("<")
        may_be_tag = start >= 0 and any(tag.startswith(text[start:].lower()) for tag in _TAGS)
        text, self._held = (text[:start], text[start:]) if may_be_tag else (text, "")
        return shown + self._visible(text)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return self._visible(held)

    def _visible(self, text: str) -> str:
        if self._thinking:
            return ""
        if self._after_tag and not self._spoke:
            text = text.lstrip()  # the blank line that follows an opening thought
        self._spoke = self._spoke or bool(text.strip())
        return text
