"""Starts again whichever child dies, until one shows that it cannot live."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

from ..errors import SetupError
from .children import Child

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.1
_PAUSES = (0, 1, 2, 4, 8)  # seconds before each restart in a row
_RECOVERED_SECONDS = 60  # a life this long forgives the deaths before it


def keep_alive(children: Iterable[Child]) -> NoReturn:
    wards = [Ward(child, started=time.monotonic()) for child in children]
    while True:
        time.sleep(_LOOK_SECONDS)
        for ward in wards:
            ward.tend(time.monotonic())


@dataclass
class Ward:
    """One child's recent deaths. It never sleeps, so a pause holds up no other child."""

    child: Child
    started: float
    deaths: int = 0
    restart_at: float | None = None

    def tend(self, now: float) -> None:
        if self.restart_at is None and (cause := self.child.cause_of_death()):
            self.child.stop()  # its orphans, now rather than after the pause
            self.restart_at = now + self._pause_after(cause, lived=now - self.started)
        if self.restart_at is not None and now >= self.restart_at:
            self.child.start()
            self.started, self.restart_at = now, None

    def _pause_after(self, cause: str, lived: float) -> float:
        self.deaths = 1 if lived >= _RECOVERED_SECONDS else self.deaths + 1
        if self.deaths > len(_PAUSES):
            raise SetupError(f"giving up after {len(_PAUSES)} restarts in a row: {cause}")
        pause = _PAUSES[self.deaths - 1]
        log.warning("%s; restarting it%s", cause, f" in {pause}s" if pause else "")
        return pause
