"""Writes calls as CSV in which a spreadsheet leaves text as text."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import UTC, datetime

from agent.storage.sql import Row

_COLUMNS = (
    *("id", "project", "kind", "began", "seconds", "visitor", "turn_count", "cost", "ending"),
    *("handover", "handover_reason", "summary", "context"),
)
_BOM = "\ufeff"  # without it, Excel reads the file in the computer's own encoding
_CHUNK = 64 * 1024
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@']")
_SHOWN_AS_WRITTEN = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[1-9][0-9]{0,10}")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_NUMBER_OR_DATE = re.compile(
    rf"(?is)\s*(true|false|#\S+)\s*|(?=.*\d)([\W\d年月日时分e]|[ap]m|({_MONTHS})[a-z]*+)++"
)


async def lines(calls: AsyncIterator[Row], fields: Sequence[str]) -> AsyncIterator[str]:
    (text := io.StringIO()).write(_BOM)
    names = (f"field.{name}" if name.lower() in _COLUMNS else name for name in fields)
    csv.writer(text).writerow(map(_cell, (*_COLUMNS, *names)))
    # A spreadsheet may also begin a new cell at a semicolon or a tab that is not in quotes.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    async for call in calls:
        writer.writerow(_row(call, fields))
        if text.tell() > _CHUNK:
            yield text.getvalue()
            text.seek(0)
            text.truncate()
    yield text.getvalue()


def _row(call: Row, fields: Sequence[str]) -> Iterable[object]:
    shown = call | {
        "began": datetime.fromtimestamp(call["began"], UTC),
        "seconds": round(call["seen"] - call["began"], 1),
        "cost": round(call["cost"], 6),
        "context": json.dumps(call["context"], ensure_ascii=False) if call["context"] else None,
    }
    yield from (_cell(shown[name]) for name in _COLUMNS)
    yield from (_cell((call["extracted"] or {}).get(name)) for name in fields)


def _cell(value: object) -> object:
    """An apostrophe goes before text that would be read as a formula, a number or a date."""
    match value:
        case bool():
            return str(value).lower()
        case datetime():
            return f"{value:%Y-%m-%dT%H:%M:%SZ}"
        case str() if not _SHOWN_AS_WRITTEN.fullmatch(value):
            plain = unicodedata.normalize("NFKC", value)
            would_change = _FORMULA.match(plain) or _NUMBER_OR_DATE.fullmatch(plain)
            return f"'{value}" if would_change else value
    return value
