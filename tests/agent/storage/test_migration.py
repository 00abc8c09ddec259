"""The steps lead from each released format to the tables of a new database, and keep every row."""

import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest
from sqlalchemy import Boolean, Column, Integer, MetaData, Text, inspect

from agent.errors import SetupError
from agent.paths import data_dir
from agent.storage import migration
from agent.storage.backends import Postgres, SqliteFile, allow_long_transaction
from agent.storage.sql import select, value
from tests.support.released import change, restore, restore_postgres

FORMS = ("CONVERSATIONS", "RECORDS")


@pytest.fixture(params=[1, 5, pytest.param("postgres", marks=pytest.mark.slow)])
def databases(request, tmp_path, monkeypatch):
    """A function that connects to a released database, or to a new one of the same kind."""
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        urls = {"old": server.new_database(), "new": server.new_database()}
        restore_postgres(urls["old"])
    else:
        restore(tmp_path / "old", request.param)

    @contextmanager
    def connect(which, form, *, migrated=True):
        monkeypatch.setenv("NEVERMUTE_DATA_DIR", str(tmp_path / which))
        backend = Postgres(urls[which]) if request.param == "postgres" else SqliteFile(form)
        try:
            if migrated:
                backend.open()
            with backend.engine.connect() as sql:
                if request.param == "postgres":
                    allow_long_transaction(sql)
                yield sql
        finally:
            backend.engine.dispose()

    return connect


def schema(sql):
    found, is_sqlite = inspect(sql), sql.dialect.name == "sqlite"

    def column(each):
        kind = each["type"]
        if is_sqlite:  # which has one type of integer and one of float
            kind = int if isinstance(kind, Boolean) else kind.python_type
        return str(kind), each["nullable"] and not each.get("primary_key"), each["default"]

    indexes = "SELECT indexdef AS sql FROM pg_indexes WHERE schemaname = current_schema()"
    if is_sqlite:
        indexes = "SELECT sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"
    return {"indexes": {" ".join(row["sql"].split()) for row in select(sql, indexes)}} | {
        table: (
            {each["name"]: column(each) for each in found.get_columns(table)},
            found.get_pk_constraint(table)["constrained_columns"],
            *links(sql, found, table),
        )
        for table in found.get_table_names()
    }


def links(sql, found, table):
    if sql.dialect.name != "sqlite":
        return found.get_foreign_keys(table), found.get_unique_constraints(table)
    keys = select(
        sql, f"""SELECT "from", "table", on_delete FROM pragma_foreign_key_list('{table}')"""
    )
    unique = f"pragma_index_list('{table}') AS i, pragma_index_info(i.name) AS c"
    return keys, select(sql, f"SELECT c.name FROM {unique} WHERE origin = 'u'")


def rows(sql):
    names = set(inspect(sql).get_table_names()) - {"formats"}
    return {name: select(sql, f"SELECT * FROM {name}") for name in names}


@pytest.mark.parametrize("name", FORMS)
def test_a_migrated_database_equals_a_new_one_and_keeps_its_rows(databases, name):
    form = getattr(migration, name)
    with databases("old", form, migrated=False) as sql:
        before = rows(sql)
    with databases("old", form) as old, databases("new", form) as new:
        assert schema(old) == schema(new)
        after = rows(old)
    for table in before.keys() & after.keys():
        for was, now in zip(before[table], after[table], strict=True):
            was.pop("last_write", None)
            assert was.items() <= now.items()
    assert before.keys() - after.keys() <= {"erased", "writes"}


@pytest.mark.parametrize(("name", "table"), [("CONVERSATIONS", "messages"), ("RECORDS", "turns")])
def test_the_next_column_reaches_old_and_new_databases(
    databases, name, table, tmp_path, monkeypatch
):
    form, tables = getattr(migration, name), MetaData()
    with databases("new", form):
        pass
    for each in form.tables.sorted_tables:
        each.to_metadata(tables)
    tables.tables[table].append_column(Column("mood", Text, nullable=False, server_default="calm"))
    tables.tables[table].append_column(Column("stars", Integer))
    steps = shutil.copytree(migration.STEPS, tmp_path / "steps")
    (steps / f"{form.name}-{form.version}-to-{form.version + 10}.sql").write_text(
        f"ALTER TABLE {table} ADD mood TEXT NOT NULL DEFAULT 'calm';\n"
        f"ALTER TABLE {table} ADD stars INTEGER;\nUPDATE {table} SET stars = 7 % 4;\n"
    )
    later = migration.Format.read(form.name, tables, steps)
    monkeypatch.setattr(migration, "FORMS", [later if x is form else x for x in migration.FORMS])
    with databases("old", later) as old, databases("new", later) as new:
        assert select(old, f"SELECT DISTINCT mood, stars FROM {table}") == [
            {"mood": "calm", "stars": 3}
        ]
        assert schema(old) == schema(new)


def test_a_step_that_fails_changes_nothing(databases, tmp_path, monkeypatch):
    (oops := tmp_path / "oops.sql").write_text("DELETE FROM calls;\noops;")
    steps = (*migration.RECORDS.steps, migration.Step(migration.RECORDS.version, 99, oops))
    monkeypatch.setattr(migration, "FORMS", [form := replace(migration.RECORDS, steps=steps)])
    with databases("old", form, migrated=False) as sql:
        before = schema(sql), rows(sql), migration.stored_version(sql, form)
    with pytest.raises(Exception, match="oops"), databases("old", form):
        pass
    with databases("old", form, migrated=False) as sql:
        assert (schema(sql), rows(sql), migration.stored_version(sql, form)) == before


def test_a_format_that_was_never_released_is_refused():
    restore(data_dir(), 1)
    change(data_dir(), "PRAGMA user_version = 3")
    with pytest.raises(SetupError, match="between two releases"):
        SqliteFile(migration.RECORDS).open()


@pytest.mark.slow
def test_the_limit_on_a_frozen_write_needs_no_session_of_its_own(postgres_url):
    """A pooler may give each transaction a connection that others have used, or will use."""
    limit = "SHOW idle_in_transaction_session_timeout"
    engine = Postgres(postgres_url).engine
    with engine.connect() as sql:
        (driver := sql.connection.driver_connection).execute("RESET ALL")
        driver.commit()
        assert value(sql, limit) == "1s"
        sql.commit()
        assert driver.execute(limit).fetchone() == ("0",)
    engine.dispose()
