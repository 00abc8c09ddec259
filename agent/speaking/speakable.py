"""Removes what should not be read aloud: Markdown, a URL's path, stage directions and emoji."""

import html
import re
import unicodedata
from contextlib import suppress
from typing import Any

from model_layer.language import CHINESE_PUNCTUATION, HAN, Language, language_of

from .stage_directions import without_stage_directions

_BRACKETED = r"\([^()\s]*\)"
_IN_ADDRESS = rf"(?:[!#-&*-;=?-~]|{_BRACKETED})*(?:[A-Za-z0-9/#=&%+-]|{_BRACKETED})"
_ADDRESS = (
    rf"(?:https?://|www\.|(?<![A-Za-z0-9.@-])[a-z0-9.-]+\.(?:com|org|net|edu|gov|cn|io)(?=/\w))"
    rf"{_IN_ADDRESS}"
)
_CUT_ADDRESS = re.compile(r"(?:https?:|www\.)[!-~]*\Z")
_REST_OF_ADDRESS = re.compile(r"[!-~]*")
_TAG = r"</?[A-Za-z][A-Za-z0-9]*(?:\s[^<>]*=[^<>]*)?\s*/?>"  # and not "a<b and c>d"
_RULES: list[tuple[re.Pattern[str], Any]] = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (rf"!?\[([^\]]*)\]\((?:[^()]|{_BRACKETED})*\)", r"\1"),  # a link keeps its words
        (rf"[(（<]{_ADDRESS}[)）>]|(?<=\]\(){_ADDRESS}", ""),
        (_ADDRESS, lambda address: re.sub(r"^(https?://)?(www\.)?|[:/?#].*", "", address[0])),
        (rf"{_TAG}|\[\^?\d+\]|(?<!\S)(?::[a-z_]+:|[:;]-?[()D]|\^_*\^)(?!\w)", " "),
        (r"\]\(|[\[\]]", " "),  # what is left of a link that was cut in two
        (r"^[\s|:=*_-]+$", ""),  # a horizontal rule, or the line under a table's heading
        (r"^\s*(?:#{1,6}\s|>+(?!\d)|[-+*•]\s(?:\[[ xX]\])?)", ""),
        (r"^\s*\||\|\s*$", ""),
        (r"\s*\|\s*", ", "),
        (r"(?<=\d) ?\* ?(?=\d)", " × "),
        (r"\*|`|~~|\\(?=\W)", ""),
        (r"\\", " "),
        (r"(?<=[A-Za-z0-9])_(?=[A-Za-z0-9])(?![\w.+-]*@\w)", " "),
        (r"_(?![\w.+-]*@\w)", ""),
        (rf"\s+(?=[,.!?，。！？](?!\d))|(?<=[{HAN}])\s+(?=[{HAN}])", ""),
    )
]
_FENCE = re.compile(r"```|^~~~(?=\w*$)", re.MULTILINE)
# As in Pandoc, a closing $ has no space before it and no digit after it, so prices are left alone.
_FORMULA = re.compile(
    r"\\\((.+?)\\\)|\\\[(.+?)\\\]|\$\$(.+?)\$\$"
    r"|(?<![A-Z])\$(?!\s|[\d.,]+[^$\\^=_]*\$)([^$\n]*[^$\s])\$(?!\d)|(\\[a-z]{2,}(?:\{[^{}]*\})*)",
    re.DOTALL,
)
_SPOKEN_SYMBOLS = "°℃℉^`"
_UNITS = re.compile("[№\u3380-\u33df]")  # such as ㎞ and ㎏
_ENTITY = re.compile(r"&#?\w+;")
_WORD = re.compile(rf"[{HAN}]|[^\W\d]{{3}}")  # a unit, such as ml, is too short
_JOINERS = "\u200d\ufe0e\ufe0f\u20e3"


class Speakable:
    """Cleans one reply's pieces in order, because code and long URLs can span several."""

    def __init__(self, language: Language = "en") -> None:
        self._in_code = self._in_address = self._has_spoken = False
        self._is_chinese = language == "zh"

    def __call__(self, piece: str) -> str:
        """The words to speak, or an empty string if there are none."""
        rest = _REST_OF_ADDRESS.sub("", piece, count=1) if self._in_address else piece
        self._in_address = (self._in_address and not rest) or bool(_CUT_ADDRESS.search(rest))
        prose = ""
        for index, part in enumerate(_FENCE.split(rest)):
            self._in_code ^= index > 0
            prose += "" if self._in_code else part
        prose = _FORMULA.sub(_plain_formula, prose)
        prose = without_stage_directions(prose, opens_reply=not self._has_spoken)
        prose = prose.replace("㎡", "平方米" if language_of(prose) == "zh" else " square metres")
        prose = _UNITS.sub(lambda unit: unicodedata.normalize("NFKC", unit[0]), prose)
        text = "".join(" " if _is_pictorial(character) else character for character in prose)
        for pattern, replacement in _RULES:
            text = pattern.sub(replacement, text)
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
        self._has_spoken |= (has_words := any(map(str.isalnum, text)))
        return self._with_language_shown(" ".join(text.split())) if has_words else ""

    def _with_language_shown(self, text: str) -> str:
        """A voice reads "9:00-17:00" in English, unless Chinese punctuation stands beside it."""
        if _WORD.search(text):
            self._is_chinese = language_of(text) == "zh"
        elif self._is_chinese and re.search(r"\d", text) and not CHINESE_PUNCTUATION.search(text):
            return f"{text}，"
        return text


def _plain_formula(formula: re.Match[str]) -> str:
    from pylatexenc.latex2text import LatexNodes2Text  # slow to import, and seldom needed

    latex = next(filter(None, formula.groups()))
    with suppress(Exception):  # it raises several types for a formula that is not whole
        latex = LatexNodes2Text().latex_to_text(latex)
    return f" {latex} "


def _is_pictorial(character: str) -> bool:
    is_symbol = unicodedata.category(character) in ("So", "Sk", "Cn", "Co", "Cf")
    return (is_symbol and character not in _SPOKEN_SYMBOLS) or character in _JOINERS
