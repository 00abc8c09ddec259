"""Cuts streaming Chinese and English text into pieces that a voice can begin on."""

import re

_SHORTEST_CLAUSE = 6  # before a Chinese comma; anything shorter sounds clipped alone
_LONGEST_PIECE = 300

_END = re.compile(
    r"""
      [。！？；\n]+ [”’」』）]*
    | (?<!\b[A-Z]) (?<!\b(?:Dr|Mr|Ms|St|No|vs)) (?<!\bMrs) (?<!\b[a-z]\.[a-z]) (?<!^\d)
      [.!?]+ ["'”’)]* (?=\s)
    | (?P<comma>，)
    """,
    re.VERBOSE,
)


class SentenceSplitter:
    """Joined together, the pieces are exactly the text that went in."""

    def __init__(self) -> None:
        self._pending = ""

    def push(self, text: str) -> list[str]:
        self._pending += text
        pieces = []
        while cut := self._first_cut():
            pieces.append(self._pending[:cut])
            self._pending = self._pending[cut:]
        return pieces

    def flush(self) -> list[str]:
        rest, self._pending = self._pending, ""
        return [rest] if rest else []

    def _first_cut(self) -> int:
        for end in _END.finditer(self._pending, 0, _LONGEST_PIECE):
            if not end["comma"] or end.start() >= _SHORTEST_CLAUSE:
                return end.end()
        if len(self._pending) < _LONGEST_PIECE:
            return 0
        return self._pending.rfind(" ", 0, _LONGEST_PIECE) + 1 or _LONGEST_PIECE
