"""Removes stage directions, such as *smiles*, and keeps real asides and emphasis."""

import re

from model_layer.language import HAN

_MARKED = re.compile(
    r"(?<![*\w])\*(?![\s*])[^*\n\d]{1,60}(?<!\s)\*(?![*A-Za-z])|(?<!\*)\*[^\x00-\x7f]{1,16}\*(?!\*)"
    r"|\[[^\[\]\n\d]{2,60}\](?![(\[])|\([^()\n\d]{2,60}\)|（[^（）\n\d]{1,16}）|【[^【】\n\d]{1,16}】"
)
# It begins with a verb such as "smiles" or "nodding", perhaps after an adverb.
_ACTION = re.compile(r"(?:[a-z]+ly,? )?[a-z]{2,}(?:(?<![su'])s|ing)\b|[a-z]+ly$")
_GESTURE = re.compile(
    r"(?:(?:with|in) an? )?(?:[a-z]+ly,? |(?:soft|warm|gentle|long|short|deep|small|friendly) )?"
    r"(?:(?:smil|laugh|chuckl|giggl|grinn?|sigh|nodd?|wink|shrugg?|paus|whisper|gasp|cough|blush"
    r"|frown)(?:e|e?s|ing|ter)?|waves|waving|bows|clears throat)\b"
    r"|[^，。]{0,8}(?:笑|点点?头|摇摇?头|叹|鞠躬|挥挥?手|招手|眨|停顿|轻声|语气|嗓|沉默|耸肩|皱眉|[^\W当本外场等各基产内绿草]地[说问道]?$)",
    re.IGNORECASE,
)
_SENTENCE_ENDS = re.compile(r"(?:\A|[.!?。！？\n])\s*\Z")
_SENTENCE_BEGINS = re.compile(rf"\s*(?:\Z|[A-Z{HAN}])")


def without_stage_directions(piece: str, *, opens_reply: bool) -> str:
    """A direction names a gesture, or else is an action that stands between sentences."""

    def kept(marked: re.Match[str]) -> str:
        words, before, after = (
            marked[0][1:-1].strip(),
            piece[: marked.start()],
            piece[marked.end() :],
        )
        stands_alone = bool(_SENTENCE_ENDS.search(before) and _SENTENCE_BEGINS.match(after))
        if marked[0][0] in "(（":  # an aside is about what came before, so it cannot come first
            is_action = opens_reply and not before.strip() and stands_alone and len(words) > 1
        else:
            is_action = stands_alone and bool(_ACTION.match(words.lower()))
        is_emphasis = (
            marked[0][0] == "*" and words.isascii() and not (stands_alone or _ACTION.match(words))
        )
        return " " if is_action or (_GESTURE.match(words) and not is_emphasis) else marked[0]

    return _MARKED.sub(kept, piece)
