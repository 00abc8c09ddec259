"""One stretch of the visitor's speech: transcribes it, and drops words that were not said.

Times are seconds of audio since the call began, unless their name says otherwise.
"""

import asyncio
import itertools
import logging
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from model_layer.failover import now
from model_layer.language import words_of

from ..config import Project
from ..speech_services.chain import Chain, Recognition
from ..speech_services.interfaces import Recogniser, Utterance
from ..text.acknowledgements import sounds_like_acknowledgement
from ..text.languages import is_japanese
from ..text.script import simplified, traditional
from .voice_activity import WINDOW_SECONDS, Activity

log = logging.getLogger(__name__)

# Seconds of silence before each early request. Each costs money, so their number is limited.
_PAUSES = (0.09, 0.09, 0.09, 0.25, 0.25)
_PAUSE_OF_A_STREAM = 0.25  # longer, since a streaming recogniser restarts if speech resumes

_SOUND_LABEL = re.compile(
    r"\[[^\]]*(?:\]|$)|【[^】]*】|(?<!\w)\*[^*\d]*\*|<\|[^|]*\|>|♪[^♪]*♪"
    r"|^(?:\s*[(（][^)）]*[)）])+"
)
# Recognisers trained on subtitles output these phrases for noise of any length.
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


class Transcription:
    def __init__(
        self, chain: Chain[Recogniser], audio: bytes, on_result: Callable[[], None]
    ) -> None:
        self.audio = bytearray(audio)
        self._chain, self._on_result = chain, on_result
        self._pauses = list(_PAUSES)
        self._request: asyncio.Task[str | None] | None = None
        self._earlier_text = ""
        self._recognition = self._listen()

    @property
    def is_done(self) -> bool:
        """Whether `text` covers all the speech so far."""
        return self._request is not None and self._request.done()

    @property
    def text(self) -> str | None:
        """The words so far. Once it is done, the transcript, or None if it failed."""
        if self._request and self.is_done:
            return None if self._request.cancelled() else self._request.result()
        return max(self._earlier_text, self._recognition.utterance.partial_text, key=len)

    def add(self, window: bytes, quiet: float) -> None:
        """`quiet` is the seconds since the last sound of the visitor's voice."""
        self.audio += window
        if self._request is None:
            self._recognition.utterance.add(window)
            pause = self._pauses[0] if self._pauses else math.inf
            if quiet >= max(pause, _PAUSE_OF_A_STREAM if self._recognition.is_streaming else 0):
                self.end()
        elif not quiet:
            self._earlier_text = self.text or ""
            self.cancel()
            self._request, self._pauses, self._recognition = None, self._pauses[1:], self._listen()

    def end(self) -> None:
        if self._request is None:
            self._recognition.utterance.end()
            self._request = asyncio.create_task(_transcript(self._recognition))
            self._request.add_done_callback(lambda _: self._on_result())

    def cancel(self) -> None:
        if self._request:
            self._request.cancel()
        self._recognition.cancel()

    def _listen(self) -> Recognition:
        (utterance := Utterance()).add(bytes(self.audio))
        return Recognition(self._chain, utterance)


async def _transcript(recognition: Recognition) -> str | None:
    try:
        async with aclosing(recognition):
            return await recognition.transcript()
    except Exception:
        log.exception("could not transcribe an utterance")
        return None


@dataclass(eq=False)
class Segment:
    """One utterance: the visitor's speech between two silences."""

    project: Project
    transcription: Transcription
    started_at: float
    last_voice_at: float
    levels: list[float]
    """In decibels, for each window of speech."""
    cuts_in: bool
    """Whether it began during a reply, and not near the reply's end."""
    was_asked: bool
    """Whether the agent's last words were a question."""
    continues: "SpokenTurn | None"
    """The turn that it may continue, because that turn was answered just before it began."""
    is_deferred: bool
    """Whether it began under a protected reply. If so, it cannot stop that reply early."""
    pauses_agent: bool
    has_ended: bool = False
    longest_pause: float = 0
    last_voice_loop_time: float = field(default_factory=now)
    _words: tuple[object, str] = (None, "")

    @property
    def words(self) -> str:
        """The cleaned transcript so far. Empty for noise or an acknowledgement."""
        heard = self.transcription.text or ""
        if self._words[0] != (version := (heard, self.transcription.is_done)):
            seconds, level = len(self.levels) * WINDOW_SECONDS, max(self.levels, default=-100)
            text = cleaned(heard, self.project, seconds=seconds, level=level)
            self._words = (
                version,
                "" if self.cuts_in and sounds_like_acknowledgement(text) else text,
            )
        return self._words[1]

    def add(self, window: bytes, activity: Activity, clock: float) -> None:
        if activity.is_visitor:
            self.longest_pause = max(self.longest_pause, clock - self.last_voice_at)
            self.last_voice_at, self.last_voice_loop_time = clock, now()
            if activity.is_speech:
                self.levels.append(activity.level)
        self.transcription.add(window, clock - self.last_voice_at)

    def end(self) -> None:
        self.has_ended = True
        self.transcription.end()


@dataclass(frozen=True)
class SpokenTurn:
    """All that the visitor says before the agent answers. Each segment has words."""

    segments: tuple[Segment, ...]

    @property
    def text(self) -> str:
        return " ".join(segment.words for segment in self.segments)

    @property
    def pauses(self) -> list[float]:
        between = (b.started_at - a.last_voice_at for a, b in itertools.pairwise(self.segments))
        return [*between, *(segment.longest_pause for segment in self.segments)]


def cleaned(text: str, project: Project, *, seconds: float = math.inf, level: float = 0) -> str:
    """The text, or "" if it was not really said. `seconds` and `level` describe the speech."""
    text = _SOUND_LABEL.sub("", text).strip()
    letters = _letters(text)
    if not letters or _SUBTITLE_CREDIT.fullmatch(letters):
        return ""
    fastest = _FASTEST_SPEECH
    if _is_only_vocabulary(letters, project.vocabulary):
        fastest = _FASTEST_LIST if level > _FAINT_DB else 0
    if not fastest or _syllables(letters) - _SPARE_SYLLABLES > fastest * seconds:
        return ""
    if is_japanese(text) or ("ja" in project.languages and "zh" not in project.languages):
        return text
    return traditional(text) if project.script == "traditional" else simplified(text)


def _is_only_vocabulary(letters: str, vocabulary: Sequence[str]) -> bool:
    """Whether the text has only vocabulary hints, which a recogniser may output for silence."""
    terms = sorted(filter(None, map(_letters, vocabulary)), key=len, reverse=True)
    return not re.sub("|".join(map(re.escape, terms)), "", letters)


def _syllables(letters: str) -> float:
    """Estimates the syllables. Each Chinese, Japanese or Korean character counts as one."""
    wide = sum(unicodedata.east_asian_width(letter) == "W" for letter in letters)
    return wide + (len(letters) - wide) / _LETTERS_A_SYLLABLE


def _letters(text: str) -> str:
    return "".join(words_of(simplified(text)))
