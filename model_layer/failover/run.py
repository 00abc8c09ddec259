"""One attempt in a race, as far as the race cares."""

from dataclasses import dataclass, field

from ..errors import ModelError
from ..events import Outcome
from . import now
from .lineup import Entrant


@dataclass(eq=False)
class Run:
    entrant: Entrant
    why: str
    number: int = 0
    outcome: Outcome | None = None
    error: ModelError | None = None
    spoke: bool = False
    """Some of its items went out, or it was the one to finish."""
    hedged: bool = False
    started: float = field(default_factory=now)
    progressed: float = field(default_factory=now)
    first_progress: float | None = None
    longest_gap: float = 0

    @property
    def spec(self) -> str:
        return self.entrant.spec

    def note_progress(self) -> None:
        moment = now()
        if self.first_progress is None:
            self.first_progress = moment - self.started
        else:
            self.longest_gap = max(self.longest_gap, moment - self.progressed)
        self.progressed = moment

    def teach_vitals(self) -> None:
        """For a run that finished well."""
        vitals = self.entrant.vitals
        vitals.succeed()
        if self.first_progress is not None:
            vitals.learn_pace(self.first_progress, self.longest_gap)
