"""A stretch of a call's audio, and the file that holds it.

Audio is cut into Opus packets on one grid of Unix time. So parts from different agents fit
together with no decoding, and what is missing between them becomes silence of the right length.
"""

import re
import secrets
from dataclasses import dataclass
from typing import Self

PACKET_SECONDS = 0.06
SAMPLE_RATE = 16_000
"""The rate at which a call hears the visitor."""

_NAME = re.compile(r"([0-9]{1,12})-([1-9][0-9]{0,6})-[0-9a-f]{16}\.opus")


@dataclass(frozen=True, slots=True)
class Part:
    """Its file is Ogg Opus, followed by the peaks: one byte for each channel of each packet."""

    first: int
    """The number of its first packet, counted from 1970."""
    count: int
    name: str

    @classmethod
    def new(cls, first: int, count: int) -> Self:
        """No name is used twice, so two servers that join one call cannot undo each other."""
        return cls(first, count, f"{first}-{count}-{secrets.token_hex(8)}.opus")

    @classmethod
    def named(cls, name: str) -> Self | None:
        found = _NAME.fullmatch(name)
        return cls(int(found[1]), int(found[2]), name) if found else None

    @property
    def end(self) -> int:
        return self.first + self.count

    @property
    def peak_bytes(self) -> int:
        return 2 * self.count
