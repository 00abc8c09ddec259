"""The fields that a model fills in after each call."""

from .values import Section


class ExtractField(Section):
    description: str = ""


ExtractFields = dict[str, ExtractField]
