"""The fields that a model fills in after each call, and which values each may have."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from .values import Section, field_name, fold, is_off, key_error

FieldType = Literal["text", "number", "integer", "boolean", "date", "choice"]
FieldValue = bool | int | float | str | None
"""None is unknown. A date is text, as in 2026-12-31."""

_SPELLINGS: dict[FieldType, str] = {
    "text": "text string str",
    "number": "number float decimal double numeric",
    "integer": "integer int",
    "boolean": "boolean bool yes/no true/false",
    "date": "date",
    "choice": "choice choices enum",
}
_TYPES = {word: kind for kind, words in _SPELLINGS.items() for word in words.split()}
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_UNKNOWN = ("", "null", "none", "unknown", "n/a")
_NUMBER = re.compile(r"[+-]?([0-9]+|[1-9][0-9]{0,2}(,[0-9]{3})+)(\.[0-9]+)?(e[+-]?[0-9]+)?")
_LARGEST = 2**53  # JSON readers change a larger integer
_LONGEST_TEXT, _MOST_FIELDS = 500, 50


def _type_named(written: Any) -> FieldType:
    if (kind := _TYPES.get(fold(str(written)))) is None:
        expected = "text, number, integer, boolean, date or a list of choices"
        raise ValueError(f"expected {expected}, not {written!r}")
    return kind


class ExtractField(Section):
    type: Annotated[FieldType, BeforeValidator(_type_named)] = "text"
    choices: tuple[Annotated[str, Field(min_length=1, max_length=100)], ...] = ()
    description: str = ""

    @classmethod
    def expand(cls, written: Any) -> Any:
        """The short forms are `TYPE`, `TYPE, description`, a description, and a list of choices."""
        if isinstance(written, list):
            written = {"choices": written}
        elif isinstance(written, str):
            first, *rest = re.split(r"\s*[,;:，；：]\s*|\s+[-–—]\s+", written.strip(), maxsplit=1)
            is_type = fold(first) in _TYPES or (not rest and re.fullmatch(r"[!-~]+", first))
            parts = (first, "".join(rest)) if is_type else ("text", written)
            written = dict(zip(("type", "description"), parts, strict=True))
        if not isinstance(written, dict):
            return written
        keys = {_key_named(key, value): value for key, value in written.items()}
        if keys.get("choices") is not None and _type_named(keys.get("type") or "text") == "text":
            keys["type"] = "choice"
        return keys

    @model_validator(mode="after")
    def _choices_fit_the_type(self) -> Self:
        if (self.type == "choice") != bool(self.choices):
            raise ValueError("a field has either a type or a list of choices, such as [cut, dye]")
        return self

    def checked(self, given: object) -> FieldValue:
        """The value in this field's type. None if it is unknown, or is not of that type."""
        if not isinstance(given, str | int | float):
            return None
        text = str(given).encode(errors="replace").decode().replace("\0", "").strip()
        plain = unicodedata.normalize("NFKC", text).casefold()
        match self.type:
            case "boolean":
                return _BOOLEANS.get(plain)
            case "number" | "integer":
                number = _number(given if isinstance(given, float) else plain)
                return None if self.type == "integer" and isinstance(number, float) else number
            case "date":
                return _date(plain)
            case "choice":
                return next((x for x in self.choices if x.casefold() == text.casefold()), None)
        return None if isinstance(given, bool) or plain in _UNKNOWN else text[:_LONGEST_TEXT]


def _key_named(key: object, value: object) -> object:
    name = field_name(key)
    if name in ("enum", "options") or (name == "type" and isinstance(value, list)):
        return "choices"
    return name if name in ExtractField.model_fields else key


def _number(given: float | str) -> int | float | None:
    """A whole number is always an `int`, so that 2 and 2.0 are counted together."""
    if isinstance(given, str):
        given = float(given.replace(",", "")) if _NUMBER.fullmatch(given) else math.nan
    if not abs(given) < _LARGEST:
        return None
    return int(given) if given.is_integer() else given


def _date(text: str) -> str | None:
    if parts := re.fullmatch(r"(\d{4})[-/](\d\d?)[-/](\d\d?)([t ]\d\d:.*)?", text):
        with suppress(ValueError):
            return date(*map(int, parts.groups()[:3])).isoformat()
    return None


def _by_name(written: Any) -> Any:
    if is_off(written):
        return {}
    if not isinstance(written, dict):
        raise ValueError("expected `name: type` lines, such as `booked: boolean`")
    if len(written) > _MOST_FIELDS:
        raise ValueError(f"there may be at most {_MOST_FIELDS} fields")
    return written


def _check_names(fields: dict[str, ExtractField]) -> dict[str, ExtractField]:
    taken = {"summary"}
    for name in fields:
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise key_error(name, "a name may hold up to 64 letters, digits, - and _")
        if name.casefold() in taken:
            raise key_error(name, "another field, or the call's own summary, has this name")
        taken.add(name.casefold())
    return fields


ExtractFields = Annotated[
    dict[str, ExtractField], BeforeValidator(_by_name), AfterValidator(_check_names)
]
