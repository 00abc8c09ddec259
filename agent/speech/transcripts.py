"""Tidies what a recogniser wrote: the project's script, and nothing for mere noise."""

import functools
import re

import opencc

from model_layer.language import words_of

from ..config import Project

_SOUND_LABEL = re.compile(
    r"\[[^\]]*\]|【[^】]*】|\*[^*]*\*|<\|[^|]*\|>|^\s*[(（][^)）]*[)）]\s*$|♪[^♪]*♪"
)
# What recognisers that learnt from subtitles make of noise.
_PHANTOM = re.compile(
    r"you|thanks?(you)?forwatching|(please)?(likeand)?subscribe.{0,20}channel|subtitlesby.*|.*amaraorg.*"
    r"|(谢谢|感谢)(大家)?(观看|收看)|请不吝点赞.*|字幕(由|by|志愿者|制作).*|以下是普通话的句子.*|请用简体中文"
)
_MANY_WORDS = 3


def tidied(text: str, project: Project) -> str:
    text = _SOUND_LABEL.sub("", text).strip()
    letters = "".join(words_of(simplified(text)))
    # Given a list of words to expect and nothing to hear, Whisper recites the list.
    recited = len(project.vocabulary) >= _MANY_WORDS and letters == "".join(
        words_of(" ".join(project.vocabulary))
    )
    if not letters or recited or _PHANTOM.fullmatch(letters):
        return ""
    if project.script == "traditional":  # plain s2t gives archaic forms, such as 喫 and 爲
        return str(_converter("s2tw").convert(text))
    return simplified(text)


def simplified(text: str) -> str:
    return str(_converter("t2s").convert(text))


@functools.cache
def _converter(direction: str) -> opencc.OpenCC:
    return opencc.OpenCC(direction)
