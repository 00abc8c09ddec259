"""One entry of the store, as one process sees it and would change it."""

import logging
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from .store import Swap

log = logging.getLogger(__name__)


class Entry(BaseModel, allow_inf_nan=False):
    """Its moments are by the store's clock."""


Shape = TypeVar("Shape", bound=Entry)


class Topic(ABC, Generic[Shape]):
    def __init__(self, shape: type[Shape]) -> None:
        self._shape = shape
        self._text = ""
        self._entry: Shape | None = None

    def propose(self) -> Swap:
        draft = self._draft()
        return Swap(self._text, draft.model_dump_json() if draft else "")

    def hear(self, proposed: Swap, found: str) -> bool:
        """False if another process wrote first, so that the proposal has to be made again."""
        accepted = bool(proposed.new) and found == proposed.expected
        text = proposed.new if accepted else found
        if changed := text != self._text:
            self._text, self._entry = text, self._parse(text)
        self._settle(accepted=accepted, changed=changed)
        return accepted or not proposed.new

    @abstractmethod
    def carry_on_alone(self) -> None:
        """The store has stopped answering."""

    @abstractmethod
    def _draft(self) -> Shape | None:
        """The entry with this process's news in it, if there is any news."""

    @abstractmethod
    def _settle(self, *, accepted: bool, changed: bool) -> None:
        """The entry has just been read, and our draft may have been accepted."""

    def _parse(self, text: str) -> Shape | None:
        try:
            return self._shape.model_validate_json(text) if text else None
        except ValidationError:
            log.warning("ignoring a corrupt entry of the shared health and limits")
            return None
