"""Leaves only the words of a piece of text: no Markdown, addresses or emoji."""

import re
import unicodedata

from model_layer.language import HAN

_ADDRESS = r"(?:https?://|www\.)[!#-&(-;=?-~]*[A-Za-z0-9/#=&%+-]"
_RULES = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"!?\[([^\]]*)\]\([^)]*\)", r"\1"),  # a link keeps its words
        (rf"[(（<]{_ADDRESS}[)）>]|{_ADDRESS}", ""),
        (r"</?[A-Za-z][^<>]*>|\[\^?\d+\]", " "),
        (r"^[\s|:=*_-]+$", ""),  # a rule, or the line under a table's heading
        (r"^\s*(?:#{1,6}\s|>+|[-+*•]\s(?:\[[ xX]\])?)", ""),
        (r"^\s*\||\|\s*$", ""),
        (r"\s*\|\s*", ", "),
        (r"(?<=\d) ?\* ?(?=\d)", " × "),
        (r"\*|`|~~|\\(?=\W)", ""),
        (r"(?<=[A-Za-z0-9])_(?=[A-Za-z0-9])", " "),
        (r"_", ""),
        (rf"\s+(?=[,.!?，。！？](?!\d))|(?<=[{HAN}])\s+(?=[{HAN}])", ""),
    )
]
_SPOKEN_SYMBOLS = "°℃℉"
_JOINERS = "\u200d\ufe0e\ufe0f\u20e3"


class Speakable:
    """For the pieces of one reply, in order: a block of code runs across several."""

    def __init__(self) -> None:
        self._in_code = False

    def __call__(self, piece: str) -> str:
        """Empty if there is nothing to say."""
        prose = ""
        for index, part in enumerate(piece.split("```")):
            self._in_code ^= index > 0
            prose += "" if self._in_code else part
        text = "".join(character for character in prose if not _is_pictorial(character))
        for pattern, replacement in _RULES:
            text = pattern.sub(replacement, text)
        return " ".join(text.split()) if any(map(str.isalnum, text)) else ""


def _is_pictorial(character: str) -> bool:
    is_symbol = unicodedata.category(character) in ("So", "Sk", "Cn", "Co", "Cf")
    return (is_symbol and character not in _SPOKEN_SYMBOLS + "^`") or character in _JOINERS
