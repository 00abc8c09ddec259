"""A model's recent delays, and from them the delay that counts as late."""

import statistics
from collections import deque
from collections.abc import Iterable

_MEMORY = 20  # turns
_ENOUGH_SAMPLES = 3
_LEAST_PATIENCE = 0.3  # a shorter silence is as likely ours as the model's


class Pace:
    def __init__(self, samples: Iterable[float] = ()) -> None:
        self.samples = deque(samples, maxlen=_MEMORY)

    @property
    def usual(self) -> float | None:
        """A median, because a mean or a p95 would learn to expect the slow turns themselves."""
        return statistics.median(self.samples) if self.samples else None

    @property
    def late_after(self) -> float | None:
        if len(self.samples) < _ENOUGH_SAMPLES or (usual := self.usual) is None:
            return None
        spread = statistics.median(abs(sample - usual) for sample in self.samples)
        return max(_LEAST_PATIENCE, usual + max(0.9 * usual, 5 * spread))

    def learn(self, seconds: float) -> None:
        self.samples.append(seconds)
