"""A project's folder of Markdown and text, searched for the passages that a turn needs."""

from .knowledge import Knowledge
from .passages import Passage

__all__ = ["Knowledge", "Passage"]
