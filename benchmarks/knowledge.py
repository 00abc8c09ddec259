"""Scores the search of a knowledge folder, and times it on large folders.

Run `python -m benchmarks.knowledge FOLDER`, with nothing else running. FOLDER holds xquad-en.json
and xquad-zh.json, each a list of SQuAD articles. The embeddings are the local model's.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import re
import statistics
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from agent.config import load_config
from agent.conversation.assistant import Assistant
from agent.knowledge import Knowledge
from model_layer import Message, Registry

from .local_speech import local_client

_SMALL_TALK = (
    "Morning!", "Oh, that's lovely, thanks.", "You've been really kind.", "Bye for now.",
    "Are you a robot?", "Haha, good one.", "Muchas gracias.", "こんにちは",
    "你好呀", "太好了，多谢", "你叫什么名字？", "哈哈，真有意思",
)  # fmt: skip


@dataclass(frozen=True)
class Questions:
    """In one language. Both languages have their questions in the same order."""

    articles: list[list[str]]
    asked: list[str]
    answers: list[str]


def read(path: Path) -> Questions:
    articles = [article["paragraphs"] for article in json.loads(path.read_bytes())]
    pairs = [pair for article in articles for paragraph in article for pair in paragraph["qas"]]
    return Questions(
        [[paragraph["context"] for paragraph in article] for article in articles],
        [pair["question"] for pair in pairs],
        [pair["answers"][0]["text"] for pair in pairs],
    )


@asynccontextmanager
async def assistant_for(notes: Path, embeddings: str) -> AsyncIterator[Assistant]:
    project = {"knowledge": str(notes), "embeddings": embeddings, "model": "vllm:unused"}
    Path(os.environ["NEVERMUTE_CONFIG"]).write_text(json.dumps({"digitalhuman": project}))  # noqa: ASYNC240
    async with aclosing(Assistant(load_config().project(), Registry())) as assistant:
        yield assistant


async def ask(assistant: Assistant, questions: list[str]) -> tuple[list[str], str]:
    """The passages in each question's first request, and how long they took."""
    found, seconds = [], []
    for question in questions:
        began = time.perf_counter()
        _, passages = await assistant.request([Message.user(question)])
        seconds.append(time.perf_counter() - began)
        found.append("\n".join(passage.text for passage in passages))
    p95 = statistics.quantiles(seconds, n=20)[-1]
    return found, f"{1000 * statistics.median(seconds):.0f}, {1000 * p95:.0f} ms"


async def recall(sets: dict[str, Questions], scratch: Path) -> None:
    print("| Notes | Questions | Embeddings | Found | Added to a turn: median, p95 |")
    for (written, notes), embeddings in itertools.product(sets.items(), ("off", "local:minilm")):
        write(folder := scratch / written, ("\n\n".join(each) for each in notes.articles))
        async with assistant_for(folder, embeddings) as assistant:
            assert assistant.retriever
            await assistant.retriever.index_fully(lambda *_: None)
            for language, questions in sets.items():
                found, taken = await ask(assistant, questions.asked)
                share = statistics.fmean(map(str.__contains__, found, notes.answers))
                print(f"| {written} | {language} | {embeddings} | {share:.1%} | {taken} |")
            found, _ = await ask(assistant, list(_SMALL_TALK))
            given = f"{sum(map(bool, found))} of {len(found)}"
            print(f"| {written} | small talk | {embeddings} | {given} | |")


async def scale(language: str, notes: Questions, megabytes: int, scratch: Path) -> None:
    """The vectors are random, since the time of a search does not depend on their values."""
    write(folder := scratch / f"{language}-{megabytes}", shuffled(notes, megabytes))
    began, index = time.perf_counter(), Knowledge(folder).index
    indexed, ids = time.perf_counter(), index.without_vectors("local:minilm")
    for start in range(0, len(ids), 1000):
        texts = [passage.text for passage in index.passages(ids[start : start + 1000])]
        vectors = np.random.default_rng(start).standard_normal((len(texts), 384), np.float32)
        index.add_vectors("local:minilm", texts, vectors / 384**0.5)
    memory, opened = psutil.Process().memory_info().rss, time.perf_counter()
    async with assistant_for(folder, "local:minilm") as assistant:
        assert assistant.retriever
        await assistant.retriever.index_fully(lambda *_: None)
        ready = time.perf_counter()
        _, taken = await ask(assistant, notes.asked[::4])
        grown = psutil.Process().memory_info().rss - memory
    print(
        f"| {megabytes} MB, {language} | {len(ids):,} | {indexed - began:.0f} s "
        f"| {index.path.stat().st_size / 1e6:.0f} MB | {ready - opened:.2f} s "
        f"| {grown / 1e6:.0f} MB | {taken} |"
    )


def shuffled(notes: Questions, megabytes: int) -> Iterator[str]:
    """Files of 100 kB, made of the articles' clauses in a random order."""
    clauses = re.findall(r"[^.,。，]+[.,。，]", " ".join(itertools.chain(*notes.articles)))
    choose = random.Random(0).choices
    for _ in range(10 * megabytes):
        text = "\n\n".join("".join(choose(clauses, k=8)) for _ in range(500))
        yield text.encode()[:100_000].decode(errors="ignore")


def write(folder: Path, texts: Iterator[str]) -> None:
    if not folder.exists():
        folder.mkdir()
        for number, text in enumerate(texts):
            (folder / f"{number}.md").write_text(text, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--megabytes", type=int, nargs="*", default=[5, 50])
    options = parser.parse_args()
    sets = {code: read(options.folder / f"xquad-{code}.json") for code in ("en", "zh")}
    with TemporaryDirectory() as name, local_client(["minilm"]):
        scratch = Path(name)
        os.environ["NEVERMUTE_DATA_DIR"] = str(scratch / "data")
        os.environ["NEVERMUTE_CONFIG"] = str(scratch / "nevermute.yaml")
        asyncio.run(recall(sets, scratch))
        print("\n| Text | Passages | Indexing | On disk | Opening | Memory for a call | A turn |")
        for megabytes, (language, notes) in itertools.product(options.megabytes, sets.items()):
            asyncio.run(scale(language, notes, megabytes, scratch))


if __name__ == "__main__":
    main()
