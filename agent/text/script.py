"""Converts Chinese text between Simplified and Traditional characters."""

import functools
import unicodedata

import opencc

_VARIANTS = str.maketrans("‘’“”著", "''\"\"着")  # the converter leaves 著 as it is


def simplified(text: str) -> str:
    return str(_converter("t2s").convert(text.encode(errors="replace").decode()))


def folded(text: str) -> str:
    """The text in one letter case, width and script, so that a search ignores all three."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("\0", " ").split())
    return text if text.isascii() else simplified(text).translate(_VARIANTS)


def traditional(text: str) -> str:
    return str(_converter("s2tw").convert(text))  # plain s2t gives archaic forms, such as 喫 and 爲


@functools.cache
def _converter(direction: str) -> opencc.OpenCC:
    return opencc.OpenCC(direction)
