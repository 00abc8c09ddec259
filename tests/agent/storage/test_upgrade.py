"""The files that the released version wrote open whole."""

import os
import sqlite3
from contextlib import aclosing, closing

import pytest

from agent.errors import SetupError
from agent.paths import data_dir
from agent.storage import LocalStore, transfer
from agent.storage.call_filter import CallFilter
from agent.storage.reports import Reports
from agent.storage.schema import CallUpdate, TurnRecord
from agent.storage.spending import Spending
from model_layer import Message, ToolCall
from tests.support.released import WRITTEN_AT, restore, restore_postgres


def rows(columns):
    with closing(sqlite3.connect(data_dir() / "records.sqlite")) as sql:
        for table in ("calls", "turns", "steps", "erased"):
            found = sql.execute(f"SELECT {columns.get(table, '*')} FROM {table}")
            columns[table] = ", ".join(column[0] for column in found.description)
            yield found.fetchall()


async def test_released_records_keep_every_row_and_count_towards_the_budget():
    restore(data_dir(), 1)
    before = list(rows(columns := {}))
    async with aclosing(LocalStore(lambda: WRITTEN_AT + 60)) as store:
        kept, reports = store.records, Reports(store.records)
        assert all(before)
        assert list(rows(columns)) == before
        call = await reports.call("room")
        assert (call["turns"][0]["heard"], call["context"], call["handover"]) == ("你好", {}, None)
        assert [step["name"] for step in call["turns"][0]["steps"]][-2:] == ["lab:small", "book"]
        found = await reports.conversations(CallFilter(words="it's 歡迎"))
        assert [each["id"] for each in found["conversations"]] == ["typed"]
        spent = await store.read(Spending(project="1", timezone="UTC", call="room"))
        assert (spent.today, spent.call) == pytest.approx((0.6, 0.3))
        (live,) = await kept.silent_calls(1)
        await store.note(CallUpdate(call=live.room, ticket=live.ticket, ending="it is over"))
        assert (await reports.call("room"))["ending"] == "it is over"

        await kept.webhooks.subscribe([("1", "call.ended", "crm")])
        kept.clock = lambda: WRITTEN_AT + 3600
        assert await kept.typed_call_id("typed", "s2") == "typed.2"
        assert await kept.webhooks.due() == []  # old conversations are not announced


async def test_released_conversations_go_on_and_their_sessions_replace_no_key():
    restore(data_dir(), 1)
    async with aclosing(LocalStore(lambda: WRITTEN_AT + 60)) as kept:
        await kept.append("1", "s1", [Message.user("More")])
        await kept.append("1", "s3", [Message.user("A late write")])
        history = await kept.history("1", "s1")
        assert [message.text for message in history] == ["你好", "", "", "欢迎。", "More"]
        assert history[1].all(ToolCall)[0].arguments == '{"day": 1}'
        assert (await kept.history("1", "s2"), await kept.history("1", "s3")) == ([], None)
        assert await kept.context("1", "s1") is None


@pytest.mark.slow
@pytest.mark.parametrize("form", [1, 5])
async def test_released_files_are_copied_into_postgres_once(form, postgres_url, monkeypatch):
    restore(data_dir(), form)
    async with aclosing(LocalStore()) as store:
        before = [call async for call in Reports(store.records).every_call()]
    places = transfer.sqlite_in(data_dir()), transfer.postgres_at(postgres_url)
    assert transfer.copy(*places)["turns"] == 2
    with pytest.raises(SetupError, match="copy into an empty database"):
        transfer.copy(*places)

    monkeypatch.setenv("NEVERMUTE_DATABASE_URL", postgres_url)
    async with aclosing(LocalStore(lambda: WRITTEN_AT)) as store:
        assert [call async for call in Reports(store.records).every_call()] == before
        await store.append("1", "s1", [Message.user("More")])
        assert [each.text for each in await store.history("1", "s1")][-2:] == ["欢迎。", "More"]
        ticket, turn = (
            await store.records.ticket_of("room"),
            TurnRecord(id="c", at=0, source="text"),
        )
        await store.note(CallUpdate(call="room", ticket=ticket, turn=turn))
        assert await Reports(store.records).last_turn_number() == 3


async def test_format_5_goes_on(either_database):
    if either_database == "postgres":
        restore_postgres(os.environ["NEVERMUTE_DATABASE_URL"])
    else:
        restore(data_dir(), 5)
    async with aclosing(LocalStore(lambda: WRITTEN_AT + 60)) as store:
        records = store.records
        await store.append("1", "s1", [Message.user("More")])
        history = await store.history("1", "s1")
        assert [message.text for message in history] == ["你好", "欢迎。", "More"]
        assert await store.context("1", "s2") == {"name": "王"}

        turn, ticket = TurnRecord(id="c", at=0, source="text"), await records.ticket_of("typed")
        await store.note(CallUpdate(call="typed", kind="typed", ticket=ticket, turn=turn))
        assert await Reports(records).last_turn_number() == 3
        assert (
            await store.read(Spending(project="1", timezone="UTC", call="room"))
        ).today == pytest.approx(0.6)
        assert "call.ended" in {delivery.type for delivery in await records.webhooks.due()}
