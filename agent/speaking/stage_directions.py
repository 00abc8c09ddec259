"""Removes stage directions, such as *smiles*, and keeps real asides and emphasis.

When unsure it keeps the words, since a lost fact is worse than a direction that is read aloud.
"""

import re

from model_layer.language import HAN, language_of

_MARKED = re.compile(
    r"(?<![*\w])\*(?![\s*])[^*\n\d]{1,60}(?<!\s)\*(?![*A-Za-z])|(?<!\*)\*[^\x00-\x7f]{1,16}\*(?!\*)"
    r"|(?<!\w)_(?![\s_])[^_\n\d]{1,60}(?<!\s)_(?!\w)"
    r"|\[[^\[\]\n\d]{2,60}\](?![(\[])|\([^()\n\d]{2,60}\)|（[^（）\n\d]{1,16}）|【[^【】\n\d]{1,16}】"
)
_SENTENCE_ENDS = re.compile(r"(?:\A|[.!?。！？\n])\s*\Z")
_SENTENCE_BEGINS = re.compile(rf"\s*(?:\Z|[A-Z{HAN}])")

_STATEMENT = re.compile(r"(?i)\b(?:is|are|was|were|has|have|can|may|must|will|not|we)\b|n['’]t\b")
# It begins with a verb such as "smiles" or "nodding", perhaps after an adverb.
_ACTION = re.compile(
    r"(?:[a-z]+ly,? )?[a-z]{2,}(?:(?<![su'])s|ing)\b|[a-z]+ly$|[A-Z][a-z]+s (?:his|her|their)\b"
)
_ENGLISH_GESTURE = re.compile(
    r"(?:(?:with|in) an? )?(?:[a-z]+ly,? |(?:soft|warm|gentle|long|short|deep|small|friendly) )?"
    r"(?:(?:smil|laugh|chuckl|giggl|grinn?|sigh|nodd?|wink|shrugg?|paus|whisper|gasp|cough|blush"
    r"|frown)(?:e|e?s|ing|ter)?|waves|waving|bows|leans|leaning|gestures|clears throat)\b",
    re.IGNORECASE,
)
_CHINESE_GESTURE = re.compile(
    r"[^，。]{0,8}(?:(?:笑|点点?头|摇摇?头|叹口?[气息]?|鞠躬|挥挥?手|招手|眨眼|停顿|轻声|语气|嗓子"
    r"|沉默|耸肩|皱眉)(?:[着了地声容笑]|一下|片刻|示意)*[说问道]*|地[说问道]+)(?:，|$)|语气"
)


def without_stage_directions(piece: str, *, opens_reply: bool) -> str:
    """A direction names a gesture, or else is an action that stands between sentences."""

    def kept(marked: re.Match[str]) -> str:
        mark, words = marked[0][0], marked[0][1:-1].strip()
        before, after = piece[: marked.start()], piece[marked.end() :]
        stands_alone = bool(_SENTENCE_ENDS.search(before) and _SENTENCE_BEGINS.match(after))
        # An aside in round brackets is about what came before, so it cannot come first.
        is_first = opens_reply and not before.strip()
        may_be_action = stands_alone and (is_first or mark not in "(（")
        if language_of(words) == "zh":
            is_set_apart = mark in "(（" or (mark in "*_" and after[:1].isspace() and after.strip())
            is_action = may_be_action and is_set_apart and len(words) > 1
            is_manner = stands_alone and words.endswith("地")
            return " " if is_action or is_manner or _CHINESE_GESTURE.match(words) else marked[0]
        is_emphasis = mark in "*_" and not (stands_alone or _ACTION.match(words))
        is_gesture = _ENGLISH_GESTURE.match(words) and not is_emphasis
        is_direction = is_gesture or (may_be_action and _ACTION.match(words))
        return " " if is_direction and not _STATEMENT.search(words) else marked[0]

    return _MARKED.sub(kept, piece)
