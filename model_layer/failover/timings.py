"""How long a service takes, when that grows with the size of the request."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist, median, quantiles

Sample = tuple[float, float]
"""The seconds of speech in a request, and the seconds until its first item."""

_SAMPLES_KEPT = 60
_ENOUGH_SAMPLES = 10  # for a slope or a spread
_SHORTEST_SECONDS = 0.001
_DISTINCT_SIZES = 1.0  # a slope between sizes that are closer than this is mostly noise
_LEAST_SPREAD, _MOST_SPREAD = 0.135, 0.6
_FOUR_IN_FIVE = NormalDist().inv_cdf(0.9)  # 80% of samples are within this many deviations


@dataclass(frozen=True)
class Timings:
    """A straight line through recent requests, with log-normal jitter around it."""

    samples: tuple[Sample, ...] = ()

    def added(self, size: float, seconds: float) -> "Timings":
        return Timings((*self.samples, (round(size, 1), round(seconds, 3)))[-_SAMPLES_KEPT:])

    def usual(self, size: float) -> float:
        """The median time for this size. There must be a sample."""
        fixed, slope = self._line
        return max(_SHORTEST_SECONDS, fixed + slope * size)

    def at_most(self, size: float, deviations: float) -> float:
        """The time that is this many standard deviations slower than usual."""
        return self.usual(size) * math.exp(deviations * self._spread)

    @cached_property
    def _line(self) -> tuple[float, float]:
        """It goes through medians, so that a few slow requests do not move it."""
        slope = 0.0
        if len(self.samples) >= _ENOUGH_SAMPLES:
            by_size = sorted(self.samples, key=lambda sample: sample[0])
            third = len(by_size) // 3
            (small, quick), (large, slow) = _middle(by_size[:third]), _middle(by_size[-third:])
            if large - small >= _DISTINCT_SIZES and large > 0:
                slope = max(0, min((slow - quick) / (large - small), slow / large))
        return median(seconds - slope * size for size, seconds in self.samples), slope

    @cached_property
    def _spread(self) -> float:
        if len(self.samples) < _ENOUGH_SAMPLES:
            return _LEAST_SPREAD
        errors = [
            abs(math.log(max(_SHORTEST_SECONDS, seconds) / self.usual(size)))
            for size, seconds in self.samples
        ]
        return min(max(quantiles(errors, n=5)[-1] / _FOUR_IN_FIVE, _LEAST_SPREAD), _MOST_SPREAD)


def _middle(samples: Sequence[Sample]) -> Sample:
    return median(size for size, _ in samples), median(seconds for _, seconds in samples)
