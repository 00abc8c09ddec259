"""The checks that a user may write for a reply, and how each one is applied."""

import inspect
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from model_layer.language import Language, main_language, words_of

from ..config.schema import Section
from ..config.values import is_off, without_region
from ..errors import SetupError
from ..imports import import_object

NO_TOOL = "none"


@dataclass(frozen=True, slots=True)
class ModelOutput:
    text: str = ""
    tools: tuple[str, ...] = ()
    """The names of the tools that the model called, sorted."""

    @property
    def words(self) -> int:
        """The number of words. Each Chinese character counts as one."""
        return len(words_of(self.text))

    @property
    def language(self) -> Language | None:
        return main_language(self.text)


Judge = Callable[[ModelOutput], bool | None]
"""Returns whether a reply passes, or None if the check does not apply."""


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None


def _function_of_a_reply(path: str) -> str:
    function = import_object(path)
    try:
        inspect.signature(function).bind("")
    except TypeError:
        raise ValueError(f"{path} must take one argument, the reply's text") from None
    if inspect.iscoroutinefunction(function):
        raise ValueError(f"{path} must not be async")
    return path


_Text = Annotated[str, Field(min_length=1)]
_Pattern = Annotated[_Text, AfterValidator(_pattern)]
_Function = Annotated[_Text, AfterValidator(_function_of_a_reply)]


class Checks(Section):
    contains: Annotated[tuple[_Text, ...], BeforeValidator(_listed)] = ()
    not_contains: Annotated[tuple[_Text, ...], BeforeValidator(_listed)] = ()
    regex: Annotated[tuple[_Pattern, ...], BeforeValidator(_listed)] = ()
    max_length: int | None = Field(None, ge=1)
    max_words: int | None = Field(None, ge=1)
    language: Annotated[Language, BeforeValidator(without_region)] | None = None
    tool: Annotated[str, AfterValidator(lambda v: NO_TOOL if is_off(v) else v)] | None = None
    function: Annotated[tuple[_Function, ...], BeforeValidator(_listed)] = ()

    @model_validator(mode="before")
    @classmethod
    def _no_blanks(cls, written: Any) -> Any:
        """YAML reads `contains: #1` as empty, and the check would silently be dropped."""
        if isinstance(written, dict) and (blank := [k for k, v in written.items() if v is None]):
            raise ValueError(f"`{blank[0]}` has no value; quote one that begins with #")
        return written

    def judges(self) -> Iterator[tuple[str, Judge]]:
        """Yield each check's name, as written in the file, and its function."""
        for key, judge in _JUDGES.items():
            written = getattr(self, key.replace("-", "_"))
            for value in written if isinstance(written, tuple) else filter(None, [written]):
                yield f"{key} {value}", partial(judge, value)


def _contains(phrase: str, answer: ModelOutput) -> bool:
    return _folded(phrase) in _folded(answer.text)


def _folded(text: str) -> str:
    """Normalise case, width, spaces and apostrophes, which make no difference when spoken."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())


def _passes(path: str, answer: ModelOutput) -> bool:
    try:
        return bool(import_object(path)(answer.text))
    except Exception as error:  # if this counted as a miss, all models would seem aligned
        raise SetupError(f"the check {path} raised {error!r}") from None


_JUDGES: dict[str, Callable[[Any, ModelOutput], bool | None]] = {
    "contains": _contains,
    "not-contains": lambda phrase, answer: not _contains(phrase, answer),
    "regex": lambda pattern, answer: bool(re.search(pattern, answer.text)),
    "max-length": lambda most, answer: len(answer.text) <= most,
    "max-words": lambda most, answer: answer.words <= most,
    "language": lambda wanted, answer: answer.language == wanted if answer.language else None,
    "tool": lambda name, answer: name in (answer.tools or [NO_TOOL]),
    "function": _passes,
}
