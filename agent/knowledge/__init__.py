"""A project's folder of documents, searched for the passages that a turn needs."""

from .knowledge import Knowledge
from .passages import Passage

__all__ = ["Knowledge", "Passage"]
