"""Writes a transcript in the project's script, and drops what the recogniser invented."""

import math
import re
import unicodedata
from collections.abc import Sequence

from model_layer.language import words_of

from ..config import Project
from ..text.script import simplified, traditional

_SOUND_LABEL = re.compile(
    r"\[[^\]]*(?:\]|$)|【[^】]*】|(?<!\w)\*[^*\d]*\*|<\|[^|]*\|>|♪[^♪]*♪"
    r"|^(?:\s*[(（][^)）]*[)）])+"
)
# Recognisers that learnt from subtitles write these for noise of any length.
_SUBTITLE_CREDIT = re.compile(
    r"(you)+|(thanks?(you)?(so|very)?(much)?forwatching)+(.{0,30}(subscribe|next).*)?"
    r"|(please)?(likeand)?subscribe(.{0,20}channel)?|subtitlesby.*|.*amaraorg.*"
    r"|((谢谢|感谢)(大家|您的|你的)?(观看|收看))+(.{0,4}再见)?|请不吝点赞.*|.*明镜与点点.*"
    r"|优优独播剧场.*|(中文)?字幕(由.*提供|by|志愿者|制作|组).*|以下是普通话的句子.*|请用简体中文"
    r"|.{0,6}ご[视視][听聴].{0,4}ありがとう.*|시청해주셔서감사합니다|продолжениеследует|субтитры.*"
    r"|(?P<loop>\D{1,20}?)(?P=loop){14,}\D{0,20}"
)
# Syllables a second. People rarely pass 8, and they say a list of names more slowly.
_FASTEST_SPEECH, _FASTEST_LIST = 11, 6
_SPARE_SYLLABLES = 2  # the voice detector misses a word's soft start
_LETTERS_A_SYLLABLE = 3.3
_FAINT_DB = -45


def cleaned(text: str, project: Project, *, seconds: float = math.inf, level: float = 0) -> str:
    """Empty if nothing was said. `seconds` and `level` are those of the speech in the audio."""
    text = _SOUND_LABEL.sub("", text).strip()
    letters = _letters(text)
    if not letters or _SUBTITLE_CREDIT.fullmatch(letters):
        return ""
    fastest = _FASTEST_SPEECH
    if _is_recital(letters, project.vocabulary):
        fastest = _FASTEST_LIST if level > _FAINT_DB else 0
    if not fastest or _syllables(letters) - _SPARE_SYLLABLES > fastest * seconds:
        return ""
    return traditional(text) if project.script == "traditional" else simplified(text)


def _is_recital(letters: str, vocabulary: Sequence[str]) -> bool:
    """Given words to expect and nothing to hear, a recogniser writes some of those words."""
    terms = sorted(filter(None, map(_letters, vocabulary)), key=len, reverse=True)
    return not re.sub("|".join(map(re.escape, terms)), "", letters)


def _syllables(letters: str) -> float:
    """An estimate for any script. Chinese, Japanese and Korean have a wide sign for each."""
    wide = sum(unicodedata.east_asian_width(letter) == "W" for letter in letters)
    return wide + (len(letters) - wide) / _LETTERS_A_SYLLABLE


def _letters(text: str) -> str:
    return "".join(words_of(simplified(text)))
