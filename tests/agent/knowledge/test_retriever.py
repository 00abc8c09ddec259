"""Search by meaning, with a stand-in for the embeddings."""

import asyncio
import re
from contextlib import aclosing
from pathlib import Path

import pytest
from aiohttp import web
from typer.testing import CliRunner

from agent.cli import app
from agent.config import load_config
from agent.knowledge import retriever
from agent.knowledge.retriever import Retriever
from model_layer import Message
from tests.support.stand_in import answers, fails, hangs

SUBJECTS = ("pets|dog|狗", "parking|car", "hello|gracias|thank")


async def embeds(_, seen):
    texts = [text.lower() for text in seen.body["input"]]
    vectors = [[0.1, *(float(bool(re.search(each, text))) for each in SUBJECTS)] for text in texts]
    rows = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    return web.json_response({"data": rows[::-1]})


@pytest.fixture(autouse=True)
def _notes(lab, configure):
    Path("notes").mkdir()
    Path("notes/a.md").write_text("# Pets\nThey are welcome.\n# Parking\nBehind the building.")
    Path("notes/b.txt").write_text("Filler. " * 900)
    configure(knowledge="notes", embeddings="lab:vectors")
    lab.script("vectors", embeds)


async def ready():
    project = load_config().project()
    await (made := Retriever(project.knowledge, project.embeddings)).index_fully(lambda *_: None)
    return aclosing(made)


async def sources(made, question):
    return [each.source for each in (await made.search([Message.user(question)], 600))[0]]


async def test_it_finds_by_meaning_and_small_talk_in_any_language_gets_nothing():
    async with await ready() as made:
        assert await sources(made, "Can I bring my dog?") == ["a.md#Pets"]
        assert await sources(made, "可以带狗吗？") == ["a.md#Pets"]
        assert await sources(made, "Muchas gracias") == []
        found, tool = await made.search([Message.user("Hello")], 600)
        assert "Behind" in await tool.run({"query": "car"})
        assert [each.source for each in found] == ["a.md#Parking"]


async def test_only_a_changed_passage_is_embedded_again(lab):
    async with await ready():
        Path("notes/a.md").write_text("# Pets\nThey are welcome.\n# Parking\nUnder the hotel.")
        lab.seen.clear()
    async with await ready():
        assert [seen.body["input"] for seen in lab.seen[1:]] == [["Parking\nUnder the hotel."]]


@pytest.mark.parametrize("fault", [hangs, fails(503), answers({"data": [{"embedding": "?"}]})])
async def test_keywords_answer_while_embeddings_cannot(lab, fault, monkeypatch):
    async with await ready() as made:
        lab.script("vectors", fault)
        assert await sources(made, "Is there parking?") == ["a.md#Parking"]
        with monkeypatch.context() as patched:
            patched.setattr(retriever, "_EMBEDDING_SECONDS", 3600)  # no later turn waits for it
            assert await sources(made, "Can I bring my dog?") == []
        lab.script("vectors", embeds)
        await sources(made, "A dog?")
        await asyncio.sleep(0.2)
        assert await sources(made, "Can I bring my dog?") == ["a.md#Pets"]


async def test_a_running_project_sees_a_new_file_and_names_a_bad_one_once(monkeypatch, caplog):
    monkeypatch.setattr(retriever, "_UPDATE_SECONDS", 0)
    async with aclosing(Retriever(Path("notes"), None)) as made:
        assert await sources(made, "zeppelins") == []
        Path("notes/c.md").write_text("Zeppelins.")
        Path("notes/d.png").write_bytes(b"")
        for _ in range(3):
            found = await sources(made, "zeppelins")
    assert (found, caplog.text.count("d.png")) == (["c.md"], 1)


def test_the_command_shows_each_passage_with_its_file():
    Path("notes/d.png").write_bytes(b"")
    result = CliRunner().invoke(app, ["knowledge", "Can I bring my dog?"], catch_exceptions=False)
    assert result.stdout == "a.md#Pets\n    Pets\n    They are welcome.\n\n"
    assert "left out d.png" in result.stderr
