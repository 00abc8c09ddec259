"""Removes what should not be read aloud: Markdown, URLs and emoji."""

import html
import re
import unicodedata

from model_layer.language import HAN, language_of

_BRACKETED = r"\([^()\s]*\)"
_IN_ADDRESS = rf"(?:[!#-&*-;=?-~]|{_BRACKETED})*(?:[A-Za-z0-9/#=&%+-]|{_BRACKETED})"
_ADDRESS = (
    rf"(?:https?://|www\.|(?<![A-Za-z0-9.@-])[a-z0-9.-]+\.(?:com|org|net|edu|gov|cn|io)(?=/\w))"
    rf"{_IN_ADDRESS}"
)
_CUT_ADDRESS = re.compile(r"(?:https?:|www\.)[!-~]*\Z")
_REST_OF_ADDRESS = re.compile(r"[!-~]*")
_TAG = r"</?[A-Za-z][A-Za-z0-9]*(?:\s[^<>]*=[^<>]*)?\s*/?>"  # and not "a<b and c>d"
_RULES = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (rf"!?\[([^\]]*)\]\((?:[^()]|{_BRACKETED})*\)", r"\1"),  # a link keeps its words
        (rf"[(（<]{_ADDRESS}[)）>]|{_ADDRESS}", ""),
        (rf"{_TAG}|\[\^?\d+\]|(?<!\S)(?::[a-z_]+:|[:;]-?[()D]|\^_*\^)(?!\w)", " "),
        (r"\]\(|[\[\]]", " "),  # what is left of a link that was cut in two
        (r"^[\s|:=*_-]+$", ""),  # a horizontal rule, or the line under a table's heading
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
_FENCE = re.compile(r"```|^~~~(?=\w*$)", re.MULTILINE)
_SPOKEN_SYMBOLS = "°℃℉^`"
_UNITS = re.compile("[№\u3380-\u33df]")  # such as ㎞ and ㎏
_ENTITY = re.compile(r"&#?\w+;")
_JOINERS = "\u200d\ufe0e\ufe0f\u20e3"


class Speakable:
    """Cleans one reply's pieces in order, because code and long URLs can span several."""

    def __init__(self) -> None:
        self._in_code = self._in_address = False

    def __call__(self, piece: str) -> str:
        """The words to speak, or an empty string if there are none."""
        rest = _REST_OF_ADDRESS.sub("", piece, count=1) if self._in_address else piece
        self._in_address = (self._in_address and not rest) or bool(_CUT_ADDRESS.search(rest))
        prose = ""
        for index, part in enumerate(_FENCE.split(rest)):
            self._in_code ^= index > 0
            prose += "" if self._in_code else part
        prose = prose.replace("㎡", "平方米" if language_of(prose) == "zh" else " square metres")
        prose = _UNITS.sub(lambda unit: unicodedata.normalize("NFKC", unit[0]), prose)
        text = "".join(" " if _is_pictorial(character) else character for character in prose)
        for pattern, replacement in _RULES:
            text = pattern.sub(replacement, text)
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
        return " ".join(text.split()) if any(map(str.isalnum, text)) else ""


def _is_pictorial(character: str) -> bool:
    is_symbol = unicodedata.category(character) in ("So", "Sk", "Cn", "Co", "Cf")
    return (is_symbol and character not in _SPOKEN_SYMBOLS) or character in _JOINERS
