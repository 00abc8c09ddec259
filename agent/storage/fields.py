"""Stores a call's summary and extracted values, and counts calls by those values."""

import json
from collections.abc import Mapping

from sqlalchemy import Connection

from ..config.extract import ExtractField, FieldValue
from ..text.script import folded
from .sql import Row, execute, select

_MOST_VALUES = 20


def comparable(value: FieldValue) -> str:
    """The text by which values are found and counted. It is empty for an unknown value."""
    return "" if value is None else folded(str(value))[:500]  # so that it fits an index


def store(
    sql: Connection, call: str, summary: str | None, values: Mapping[str, FieldValue] | None
) -> None:
    query = "UPDATE calls SET summary = :summary, extracted = :values WHERE id = :id"
    execute(sql, query, id=call, summary=summary, values=values and _json(values))
    execute(sql, "DELETE FROM call_fields WHERE call = :call", call=call)
    for name, value in (values or {}).items():
        query = "INSERT INTO call_fields VALUES (:call, :name, :comparable, :json)"
        execute(sql, query, call=call, name=name, comparable=comparable(value), json=_json(value))


def counts(
    sql: Connection, fields: Mapping[str, ExtractField], where: str, values: Row
) -> list[Row]:
    """Each field's most frequent values, over the calls that meet the condition `where`."""
    query = (
        "SELECT name, min(json) AS json, count(*) AS count FROM call_fields"
        f" WHERE call IN (SELECT id FROM calls WHERE {where})"
        " GROUP BY name, comparable ORDER BY 3 DESC, 2"
    )
    rows = select(sql, query, **values)
    return [
        _counted(name, field, [row for row in rows if row["name"] == name])
        for name, field in fields.items()
    ]


def _counted(name: str, field: ExtractField, rows: list[Row]) -> Row:
    is_numeric = field.type in ("number", "integer")
    found = [
        {"value": json.loads(row["json"]), "count": row["count"]}
        for row in (rows if is_numeric else rows[:_MOST_VALUES])
    ]
    answer: Row = {"name": name, "type": field.type, "description": field.description}
    answer["counts"] = found[:_MOST_VALUES]
    if is_numeric:  # an earlier config may have given the field another type
        numbers = (each for each in found if type(each["value"]) in (int, float))
        answer["sum"] = round(sum(each["value"] * each["count"] for each in numbers), 6)
    return answer


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
