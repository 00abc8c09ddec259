"""What another process can use of a model's vitals."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Chart:
    """Times are seconds from when it was drawn, since no two processes need agree on the time."""

    illness: str | None
    strikes: tuple[bool, ...]
    throttled_for: float
    unwanted_for: float
    probe_in: float
    pause: float
    longest_pause: float
    first_items: tuple[float, ...]
    gaps: tuple[float, ...]
