"""Tidies what a recogniser wrote: the project's script, and nothing for mere noise."""

import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import opencc

from model_layer.language import words_of

if TYPE_CHECKING:  # the config imports the search, which imports this
    from ..config import Project

_SOUND_LABEL = re.compile(
    r"\[[^\]]*(?:\]|$)|【[^】]*】|(?<!\w)\*[^*\d]*\*|<\|[^|]*\|>|♪[^♪]*♪"
    r"|^(?:\s*[(（][^)）]*[)）])+"
)
# What recognisers that learnt from subtitles make of noise.
_PHANTOM = re.compile(
    r"(you)+|(thanks?(you)?(so|very)?(much)?forwatching)+(.{0,30}(subscribe|next).*)?"
    r"|(please)?(likeand)?subscribe(.{0,20}channel)?|subtitlesby.*|.*amaraorg.*"
    r"|((谢谢|感谢)(大家|您的|你的)?(观看|收看))+(.{0,4}再见)?|请不吝点赞.*|.*明镜与点点.*"
    r"|优优独播剧场.*|(中文)?字幕(由.*提供|by|志愿者|制作|组).*|以下是普通话的句子.*|请用简体中文"
    r"|(?P<loop>\D{1,20}?)(?P=loop){14,}\D{0,20}"
)
_MANY_WORDS = 3


def tidied(text: str, project: "Project") -> str:
    text = _SOUND_LABEL.sub("", text).strip()
    letters = _letters(text)
    if not letters or _is_recited(letters, project.vocabulary) or _PHANTOM.fullmatch(letters):
        return ""
    if project.script == "traditional":  # plain s2t gives archaic forms, such as 喫 and 爲
        return str(_converter("s2tw").convert(text))
    return simplified(text)


def simplified(text: str) -> str:
    return str(_converter("t2s").convert(text.encode(errors="replace").decode()))


def _is_recited(letters: str, vocabulary: Sequence[str]) -> bool:
    """Given a list of words to expect and nothing to hear, Whisper recites it, or its end."""
    words = [_letters(word) for word in vocabulary]
    return any(letters == "".join(words[n:]) for n in range(len(words) - _MANY_WORDS + 1))


def _letters(text: str) -> str:
    return "".join(words_of(simplified(text)))


@functools.cache
def _converter(direction: str) -> opencc.OpenCC:
    return opencc.OpenCC(direction)
