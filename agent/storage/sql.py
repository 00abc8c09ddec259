"""Runs queries. Each is written once, in SQL that both SQLite and PostgreSQL accept."""

import functools
from typing import Any

from sqlalchemy import Connection, text

Row = dict[str, Any]

_statement = functools.lru_cache(maxsize=1000)(text)


def select(sql: Connection, query: str, /, **values: object) -> list[Row]:
    result = sql.execute(_statement(query), values)
    names = list(result.keys())
    return [dict(zip(names, row, strict=True)) for row in result.all()]


def value(sql: Connection, query: str, /, **values: object) -> Any:
    """The first column of the first row, or None if there is no row."""
    return sql.execute(_statement(query), values).scalar()


def execute(sql: Connection, query: str, /, **values: object) -> int:
    """Returns how many rows were changed."""
    return sql.execute(_statement(query), values).rowcount


def placeholders(values: Row) -> str:
    """What goes between the brackets of `IN`."""
    return ", ".join(f":{name}" for name in values) or "NULL"


def lock(sql: Connection, name: str) -> None:
    """Makes other writers that lock `name` wait until this transaction ends."""
    if sql.dialect.name == "postgresql":  # SQLite has only one writer at a time
        value(sql, "SELECT pg_advisory_xact_lock(hashtextextended(:name, 0))", name=name)
