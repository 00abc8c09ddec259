"""Writes the numbers in Chinese text the way that they are read aloud."""

import re
from collections.abc import Callable

import cn2an

_DIGITS = str.maketrans("0123456789", "零一二三四五六七八九")


def _digit_by_digit(number: re.Match[str]) -> str:
    return number[0].translate(_DIGITS)


# What cn2an would misread, rewritten in this order before it sees the text.
_REWRITES: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"\d{9,}": _digit_by_digit,  # A telephone or order number.
    r"(?<=\d),(?=\d{3}(?!\d))": "",
    r"(?<=[A-Za-z])-(?=\d)": " ",  # A model's name, not a negative number.
    r"¥([\d.]*\d)": r"\1元",
    r"(?<!\d)-(?=[\d.]{1,5}°)": "零下",
    r"°C?": "度",
    r"(?<!\d)(\d\d?):00(?!\d)": r"\1点",
    r"(?<!\d)(\d\d?):([0-5]\d)(?!\d)": r"\1点\2分",
}


def spell_out(text: str) -> str:
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    # cn2an skips digits that it cannot read as a quantity, so read those one by one.
    return str(cn2an.transform(text, "an2cn")).translate(_DIGITS)
