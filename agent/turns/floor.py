"""Follows who is speaking, to tell a real interruption from an "okay" or the agent's own echo."""

import asyncio
import difflib
import logging
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from model_layer.failover import now, passed
from model_layer.language import words_of

from .wording import sounds_like_acknowledgement, stop_words

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 1.6
"""A silence that ends any turn. It outlasts a pause of 1.3 s and the time to notice its end."""

_ECHO_SECONDS = 0.7  # the agent's last words may come back this long after it said them
_ECHO_LIKENESS = 0.75
_ECHO_WORDS = 4  # fewer are as likely the visitor's own choice of the same words
_LATE_ECHO_WORDS = 6  # so many of its last words, exactly, are no answer
_SHORT_ECHO_SECONDS = 1.5
_NEARLY_DONE_SECONDS = 2.0
_REMEMBERED_CHARACTERS = 500
_ENDS_BY_ASKING = re.compile(r"[?？][^.!?。！？]*[.!。！]?\W*$")  # in its last two sentences
_LOOK_AGAIN_SECONDS = 0.03
_HANDING_OVER_SECONDS = 0.3  # for the session to act on a transcript


@dataclass(frozen=True, slots=True)
class Overlap:
    """What the agent was doing when an utterance began."""

    cuts_in: bool
    """It had a reply under way, and was not at the end of a question."""
    just_said: str
    """The words that a loudspeaker could be giving back; empty if it has long been quiet."""


class Floor:
    def __init__(self) -> None:
        self.agent_is_replying: Callable[[], bool] = lambda: False
        self.on_echo: Callable[[], None] = lambda: None
        self._unwritten = 0
        self._all_written = asyncio.Event()
        self._all_written.set()
        self._settles_at = -math.inf
        self._said = ""
        self._unplayed = 0.0
        self._characters_a_second = 0.0
        self._audible_since: float | None = None
        self._audible_until = -math.inf

    @property
    def visitor_is_speaking(self) -> bool:
        return self._unwritten > 0

    @property
    def is_settled(self) -> bool:
        """A correction such as "no, three" would have come by now."""
        return self._all_written.is_set() and passed(self._settles_at)

    def is_lull(self) -> bool:
        """No turn is being heard or answered."""
        return self.is_settled and not self.agent_is_replying()

    def note_new_speech(self) -> None:
        self.note_audible(self._audible_since is not None)
        self._unplayed = 0

    def note_clause(self, text: str, seconds: float) -> None:
        self.note_audible(self._audible_since is not None)
        self._said = (self._said + text)[-_REMEMBERED_CHARACTERS:]
        self._unplayed += seconds
        if seconds and words_of(text):
            self._characters_a_second = len(text) / seconds

    def note_audible(self, audible: bool) -> None:
        if self._audible_since is not None:
            self._unplayed = max(0, self._unplayed - (now() - self._audible_since))
            self._audible_until = now()
        self._audible_since = now() if audible else None

    def visitor_began(self) -> Overlap:
        self._unwritten += 1
        self._all_written.clear()
        self.note_audible(self._audible_since is not None)
        just_said = self._just_said()
        is_nearly_done = bool(just_said) and self._unplayed < _NEARLY_DONE_SECONDS
        has_asked = is_nearly_done and _ENDS_BY_ASKING.search(self._said)
        return Overlap(self.agent_is_replying() and not has_asked, just_said)

    def visitor_paused(self, seconds_ago: float) -> None:
        self._settles_at = now() - seconds_ago + PATIENCE_SECONDS

    def is_plainly_a_turn(self, overlap: Overlap) -> bool:
        """Whatever its words: it is no echo or acknowledgement, and none waits before it."""
        return not (overlap.cuts_in or overlap.just_said) and self._unwritten == 1

    def is_for_agent(self, text: str, overlap: Overlap) -> bool:
        if overlap.just_said and self._is_echo(text, overlap):
            log.info("ignoring the agent's own voice")
            self.on_echo()
            return False
        if overlap.cuts_in and sounds_like_acknowledgement(text):
            log.info("ignoring an acknowledgement")
            return False
        return True

    def written_down(self, *, passed_on: bool) -> None:
        if passed_on:
            self._settles_at = max(self._settles_at, now() + _HANDING_OVER_SECONDS)
        self._unwritten -= 1
        if not self._unwritten:
            self._all_written.set()

    async def all_written(self) -> None:
        """Wait until the visitor is silent, and all that they said has reached the session."""
        while self.visitor_is_speaking:
            await self._all_written.wait()
            await asyncio.sleep(_HANDING_OVER_SECONDS)

    async def settled(self) -> None:
        while not self.is_settled:
            await self._all_written.wait()
            await asyncio.sleep(self._settles_at - now())

    async def yielded(self) -> None:
        """Wait until the agent has the floor, or will have it."""
        while self._audible_since is None and (  # noqa: ASYNC110 (one of the three is a time)
            self.visitor_is_speaking or not passed(self._settles_at)
        ):
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)

    def _just_said(self) -> str:
        if (echoing := _ECHO_SECONDS - (now() - self._audible_until)) <= 0:
            return ""
        rate = self._characters_a_second
        playing = len(self._said) - self._unplayed * rate
        start = max(0, math.floor(playing - echoing * rate))
        return self._said[start : max(start + 1, math.ceil(playing + _SHORT_ECHO_SECONDS * rate))]

    def _is_echo(self, text: str, overlap: Overlap) -> bool:
        heard = words_of(text)
        if stop_words(text) - (stop_words(self._said) if len(heard) > 2 else set()):
            return False
        if len(heard) < _ECHO_WORDS and not overlap.cuts_in:
            return False
        if len(heard) >= _LATE_ECHO_WORDS and words_of(self._said)[-len(heard) :] == heard:
            return True
        # An answer repeats the question's words, and a query the words that it is about.
        may_be_quoting = (
            not overlap.cuts_in or len(heard) < _ECHO_WORDS or "?" in text or "？" in text
        )
        said = words_of(overlap.just_said if may_be_quoting else self._said)
        blocks = difflib.SequenceMatcher(None, said, heard, autojunk=False).get_matching_blocks()
        in_runs = sum(block.size for block in blocks if block.size >= min(2, len(heard)))
        return in_runs >= _ECHO_LIKENESS * len(heard)
