"""Recognises "okay", "嗯，好的" and other words that only show that the visitor is listening."""

import re

from model_layer.language import HAN, words_of

from .script import simplified

_PHRASES = (
    r"ok|okay|o k|yes|yeah|yep|yup|alright|all right|sure|i see|got it|gotcha|i understand"
    r"|understood|go on|go ahead|keep going|(?:that )?makes sense|exactly|of course|uh huh|aha|uh"
    r"|mhm+|m+|h+m+|m+hm+|um+|ah+|oh+|wow"
    r"|(?:that s |very |sounds )?(?:right|cool|nice|good|great|true|fine|perfect|interesting)"
    r"|[嗯恩哦噢喔啊呃唔对好是行哈哇]|[好是对] [的呀吧嘞]|嗯 哼"
    r"|明 白(?: 了)?|知 道 了|懂 了|了 解|可 以|没 错|不 错|没 问 题|收 到|这 样|原 来 如 此"
    r"|继 续|你 说"
)
"""Matched against words in lower case with spaces between. A Chinese character is a word."""
_ACKNOWLEDGEMENT = re.compile(f"(?:(?:{_PHRASES}) )+")
_FUZZY = re.compile(rf"(?!.*[不没别停等吗谁哪啥几换错慢快了一二两三四五六七八九十])[{HAN}]{{3,4}}")
_MOST_WORDS = 10


def is_acknowledgement(text: str) -> bool:
    words = words_of(simplified(text))
    if words == ["啊"] and text.rstrip().endswith(("?", "？")):  # "Huh?"
        return False
    return len(words) <= _MOST_WORDS and bool(_ACKNOWLEDGEMENT.fullmatch(" ".join([*words, ""])))


def sounds_like_acknowledgement(text: str) -> bool:
    """Like `is_acknowledgement`, but allows one misrecognised Chinese character."""
    words = words_of(simplified(text))
    # A real word between two fillers, as in "好贵啊", is a remark and not an acknowledgement.
    is_remark = len(words) == 3 and words[-1] in "啊呀哦"
    if is_acknowledgement(text) or is_remark or not _FUZZY.fullmatch("".join(words)):
        return is_acknowledgement(text)
    return any(is_acknowledgement("".join(words[:i] + words[i + 1 :])) for i in range(len(words)))
