"""How long a recogniser or a voice may be silent before its backup starts, and is used."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from model_layer.failover.live_attempt import LiveAttempt
from model_layer.failover.race import Patience
from model_layer.failover.timings import Timings

from ..text.speaking_time import seconds_to_say

# Standard deviations. Jitter passes them once in 20, in 400 and in 30,000 requests.
_SOMETIMES, _SELDOM, _NEVER = 1.65, 2.8, 4.0

_SHORTEST_LATE_SECONDS = 0.3  # our own process can cause a shorter delay
_SHORTEST_HUNG_SECONDS = 1.0
_UNTIMED_HUNG_SECONDS = 2.0
_HUNG_SECONDS_A_SECOND = 0.1  # of the utterance, which may be longer than any that was timed
_TIMEOUT_SECONDS_A_SECOND = 0.5

_SILENCE_SECONDS = 0.52  # the visitor waits this much longer for the same voice
_UNTIMED_VOICE_SECONDS = 1.0
_HEAD_START_SECONDS = 0.4  # for a backup voice, which may have to connect
_LOCAL_SECONDS_A_SECOND = 0.5  # a local voice returns nothing until it has made a whole sentence


@dataclass(frozen=True)
class Hearing:
    """An utterance to transcribe. Nobody hears a change of recogniser, so the first text wins."""

    seconds: float = 0
    streamed_to: Collection[str] = ()
    """The recognisers that got the audio while it was spoken."""

    @property
    def extra_timeout(self) -> float:
        return self.seconds * _TIMEOUT_SECONDS_A_SECOND

    def size(self, spec: str) -> float:
        return 0 if spec in self.streamed_to else self.seconds

    def patience(self, attempt: LiveAttempt, *, is_local: bool, shares_cores: bool) -> Patience:
        timings, size = attempt.candidate.health.timings, self.size(attempt.spec)
        hung = hung_after(timings, size) + size * _HUNG_SECONDS_A_SECOND
        if shares_cores or (is_local and not timings.samples):
            return Patience(late=hung, hung=hung)
        slow = timings.at_most(size, _SOMETIMES) if timings.samples else 0
        return Patience(late=max(_SHORTEST_LATE_SECONDS, slow), hung=hung)


@dataclass(frozen=True)
class Speaking:
    """A text to speak. A change of voice is heard, so the backup starts early and is held."""

    text: str
    due: Callable[[], float]
    """Gives the time at which the audio so far will have been played."""
    extra_timeout: float = 0

    def size(self, spec: str) -> float:
        return self._seconds

    @cached_property
    def _seconds(self) -> float:
        return seconds_to_say(self.text)

    def patience(self, attempt: LiveAttempt, *, is_local: bool, shares_cores: bool) -> Patience:
        health, size = attempt.candidate.health, self.size(attempt.spec)
        timings, usual, needed = health.timings, 0.0, _UNTIMED_VOICE_SECONDS
        if timings.samples:
            usual = timings.usual(size)
            needed = max(usual + _SILENCE_SECONDS, timings.at_most(size, _SELDOM))
        hung = max(hung_after(timings, size), 2 * needed)
        if attempt.spoke:
            needed = health.gaps.late_after or 0
        if is_local:
            needed = max(needed, size * _LOCAL_SECONDS_A_SECOND)
        slack = self.due() - attempt.progressed
        preferred = max(needed, min(max(0, slack) + _SILENCE_SECONDS, hung))
        if shares_cores:
            late = max(preferred, _SHORTEST_HUNG_SECONDS)
        else:
            late = max(preferred - max(_HEAD_START_SECONDS, usual), _SHORTEST_LATE_SECONDS)
            if timings.samples and not attempt.spoke:
                late = max(late, timings.at_most(size, 1))
        return Patience(late=late, preferred=preferred, hung=max(hung, preferred, late))


def hung_after(timings: Timings, size: float) -> float:
    if not timings.samples:
        return _UNTIMED_HUNG_SECONDS
    return max(_SHORTEST_HUNG_SECONDS, 3 * timings.usual(size), timings.at_most(size, _NEVER))
