"""Follows who is speaking, to tell a real interruption from an "okay" or the agent's own echo."""

import asyncio
import difflib
import logging
import math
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
_ECHO_WORDS = 4  # fewer, at the end of a question, are more likely its answer
_NEARLY_DONE_SECONDS = 1.0
_REMEMBERED_CHARACTERS = 500
_HANDING_OVER_SECONDS = 0.3  # for the session to act on a transcript


@dataclass(frozen=True, slots=True)
class Overlap:
    """What the agent was doing when an utterance began."""

    cuts_in: bool
    """It had a reply under way, and was not at the end of a question."""
    may_echo: bool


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
        self._audible_since: float | None = None
        self._audible_until = -math.inf

    @property
    def visitor_is_speaking(self) -> bool:
        return self._unwritten > 0

    def note_new_speech(self) -> None:
        self.note_audible(self._audible_since is not None)
        self._unplayed = 0

    def note_clause(self, text: str, seconds: float) -> None:
        self.note_audible(self._audible_since is not None)
        self._said = (self._said + text)[-_REMEMBERED_CHARACTERS:]
        self._unplayed += seconds

    def note_audible(self, audible: bool) -> None:
        if self._audible_since is not None:
            self._unplayed = max(0, self._unplayed - (now() - self._audible_since))
            self._audible_until = now()
        self._audible_since = now() if audible else None

    def visitor_began(self) -> Overlap:
        self._unwritten += 1
        self._all_written.clear()
        self.note_audible(self._audible_since is not None)
        may_echo = now() - self._audible_until < _ECHO_SECONDS
        has_asked = (
            may_echo
            and self._said.rstrip().endswith(("?", "？"))
            and self._unplayed < _NEARLY_DONE_SECONDS
        )
        return Overlap(self.agent_is_replying() and not has_asked, may_echo)

    def visitor_paused(self, seconds_ago: float) -> None:
        self._settles_at = now() - seconds_ago + PATIENCE_SECONDS

    def is_for_agent(self, text: str, overlap: Overlap) -> bool:
        if overlap.may_echo and self._is_echo(text, overlap):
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
        """Wait until a correction such as "no, three" would have come by now."""
        while not (self._all_written.is_set() and passed(self._settles_at)):
            await self._all_written.wait()
            await asyncio.sleep(self._settles_at - now())

    def _is_echo(self, text: str, overlap: Overlap) -> bool:
        heard, said = words_of(text), words_of(self._said)
        if stop_words(text) - (stop_words(self._said) if len(heard) > 2 else set()):
            return False
        if len(heard) < _ECHO_WORDS and not overlap.cuts_in:
            return False
        blocks = difflib.SequenceMatcher(None, said, heard, autojunk=False).get_matching_blocks()
        in_runs = sum(block.size for block in blocks if block.size >= min(2, len(heard)))
        return in_runs >= _ECHO_LIKENESS * len(heard)
