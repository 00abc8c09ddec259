"""The files that the released version wrote open whole."""

import sqlite3
from contextlib import aclosing, closing
from pathlib import Path

import pytest

from agent.paths import data_dir
from agent.storage import CallUpdate, Reports
from agent.storage.conversations import Conversations
from agent.storage.records import Records
from model_layer import Message, ToolCall

WRITTEN_AT = 1_790_000_000


def restore(name):
    data_dir().mkdir(exist_ok=True)
    with closing(sqlite3.connect(data_dir() / f"{name}.sqlite")) as sql:
        sql.executescript(Path(__file__).with_name(f"released_{name}.sql").read_text("utf-8"))


def rows(columns):
    with closing(sqlite3.connect(data_dir() / "records.sqlite")) as sql:
        for table in ("calls", "turns", "steps", "erased"):
            found = sql.execute(f"SELECT {columns.get(table, '*')} FROM {table}")
            columns[table] = ", ".join(column[0] for column in found.description)
            yield found.fetchall()


async def test_released_records_keep_every_row_and_count_towards_the_budget():
    restore("records")
    before = list(rows(columns := {}))
    async with aclosing(Records(lambda: WRITTEN_AT + 60)) as kept, aclosing(Reports()) as reports:
        assert all(before)
        assert list(rows(columns)) == before
        call = await reports.call("room")
        assert (call["turns"][0]["heard"], call["context"], call["handover"]) == ("你好", {}, None)
        spent = await kept.spent("1", "UTC", "room")
        assert (spent.today, spent.call) == pytest.approx((0.6, 0.3))
        (live,) = await kept.silent_calls(1)
        await kept.note(CallUpdate(call=live.room, ticket=live.ticket, ending="it is over"))
        assert (await reports.call("room"))["ending"] == "it is over"

        await kept.webhooks.subscribe([("1", "call.ended", "crm")])
        kept.clock = lambda: WRITTEN_AT + 3600
        assert await kept.typed_call_id("typed") == "typed.2"
        assert await kept.webhooks.due() == []  # old conversations are not announced


async def test_released_conversations_go_on_and_their_sessions_replace_no_key():
    restore("conversations")
    async with aclosing(Conversations(lambda: WRITTEN_AT + 60)) as kept:
        await kept.append("1", "s1", [Message.user("More")])
        await kept.append("1", "s3", [Message.user("A late write")])
        history = await kept.history("1", "s1")
        assert [message.text for message in history] == ["你好", "", "", "欢迎。", "More"]
        assert history[1].all(ToolCall)[0].arguments == '{"day": 1}'
        assert (await kept.history("1", "s2"), await kept.history("1", "s3")) == ([], None)
        assert await kept.context("1", "s1") is None
