import sqlite3
from contextlib import aclosing, closing
from dataclasses import replace

import pytest

from agent.errors import SetupError
from agent.paths import data_dir
from agent.storage.conversations import LIFETIME_SECONDS, Amend
from agent.storage.store import LocalStore
from model_layer import Message

TURN = [Message.user("你好'); DROP TABLE messages"), Message.assistant("Hi\0")]


async def test_turns_outlive_the_process_but_belong_to_one_project(either_database):
    async with aclosing(LocalStore()) as first:
        first.append("1", "s", TURN)
    async with aclosing(LocalStore()) as second:
        assert await second.history("1", "s") == TURN
        assert await second.history("2", "s") is None


async def test_a_conversation_expires_a_day_after_its_last_turn(either_database):
    now = 0
    async with aclosing(LocalStore(lambda: now)) as store:
        await store.append("1", "s", TURN)
        now = LIFETIME_SECONDS - 1
        await store.append("1", "s", TURN)
        now += LIFETIME_SECONDS - 1
        assert await store.history("1", "s") == TURN * 2
        now += 1
        assert await store.history("1", "s") is None


def said(text, id):
    return replace(Message.user(text), id=id)


async def test_messages_are_changed_by_their_ids(either_database):
    async with aclosing(LocalStore()) as store:
        store.append("1", "other", [said("A", "a")])
        store.append("1", "s", first := [said("A", "a"), said("B", "b"), said("C", "c")])
        store.append("1", "s", [said("D", "d"), said("A again", "a")], removing=["b", "unknown"])
        store.write(Amend(session="s", message=said("A, amended", "a")))
        store.write(Amend(session="s", message=said("B, amended", "b")))
        store.write(Amend(session="s", message=said("Unknown", "unknown")))
        store.append("1", "s", first)
        store.append("1", "s", [said("C, moved", "c")], removing=["c"])
        history = await store.history("1", "s")
        assert [(x.id, x.text) for x in history] == [
            ("a", "A, amended"),
            ("d", "D"),
            ("c", "C, moved"),
        ]
        assert await store.history("1", "other") == [Message.user("A")]


def test_a_newer_format_is_left_alone():
    data_dir().mkdir()
    with closing(sqlite3.connect(data_dir() / "conversations.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(SetupError, match="newer nevermute"):
        LocalStore()
