"""Stores a call's summary and extracted values, and counts calls by those values."""

import json
from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import Connection

from ..config.extract import ExtractField, FieldValue
from ..text.script import folded
from .sql import Row, execute, placeholders, select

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
    numeric = [name for name, field in fields.items() if field.type in ("number", "integer")]
    summed = {f"summed{n}": name for n, name in enumerate(numeric)}
    query = f"""
        SELECT * FROM (
            SELECT name, min(json) AS json, count(*) AS count, row_number() OVER (
                PARTITION BY name ORDER BY count(*) DESC, comparable) AS place
            FROM call_fields WHERE call IN (SELECT id FROM calls WHERE {where})
            GROUP BY name, comparable) AS counted
        WHERE place <= {_MOST_VALUES} OR name IN ({placeholders(summed)}) ORDER BY place"""
    found = defaultdict[str, list[Row]](list)
    for row in select(sql, query, **values, **summed):
        found[row["name"]].append({"value": json.loads(row["json"]), "count": row["count"]})
    return [
        {"name": name, "type": field.type, "description": field.description}
        | {"counts": found[name][:_MOST_VALUES]}
        | ({"sum": _sum(found[name])} if name in numeric else {})
        for name, field in fields.items()
    ]


def _sum(counted: list[Row]) -> float:
    """An earlier config may have given the field another type."""
    numbers = (each for each in counted if type(each["value"]) in (int, float))
    total: float = sum(each["value"] * each["count"] for each in numbers)
    return round(total, 6)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
