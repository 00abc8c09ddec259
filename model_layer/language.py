"""Tells Chinese from English."""

import re
from typing import Literal

Language = Literal["zh", "en"]

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_HAN = re.compile(f"[{HAN}]")
_LATIN = re.compile("[A-Za-z][A-Za-z']*")
WORD = re.compile(rf"[{HAN}]|[^\W_{HAN}]+")
"""A word, or one Chinese character."""


def words_of(text: str) -> list[str]:
    return WORD.findall(text.lower())


def language_of(text: str) -> Language | None:
    """The language that a model or voice must know to handle `text`; None if it has no words.

    One Chinese character is enough: Chinese models cope with English, but not the reverse.
    """
    if _HAN.search(text):
        return "zh"
    return "en" if _LATIN.search(text) else None


def main_language(text: str) -> Language | None:
    """The language that `text` is mostly in, weighing a Chinese character as an English word."""
    characters, words = len(_HAN.findall(text)), len(_LATIN.findall(text))
    if not characters and not words:
        return None
    return "zh" if characters >= words else "en"
