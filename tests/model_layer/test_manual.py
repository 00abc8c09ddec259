"""The manual's examples, run against the stand-in."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from agent.config import load_config
from agent.evaluation.prompts import read_prompts
from model_layer.vendors import BUILT_IN
from tests.support.manual import GUIDE, ROOT, blocks
from tests.support.stand_in import says

ALIGN = ROOT / "docs" / "checks.md"
PAGES = sorted({ROOT / "README.md", *ROOT.glob("docs/*.md")} - {ALIGN, GUIDE})


async def test_the_library_examples_run(lab, monkeypatch, capsys):
    for prefix in ("openai", "dashscope"):
        endpoint = replace(BUILT_IN[prefix], base_url=lab.url, api_key_env=None)
        monkeypatch.setitem(BUILT_IN, prefix, endpoint)
    replies = "Welcome.", "Hi. ", "Booked.", '{"name": "Paris"}'
    lab.script("gpt-6-luna", *map(says, replies))
    lab.script("my-model", says("Mine."))
    names = {}
    for example in blocks("python", ROOT / "docs" / "library.md"):
        exec(example.replace("http://localhost:8000/v1", lab.url), names)
        await names["main"]()
    assert capsys.readouterr().out == "Welcome.\nMine.\nHi. Booked.\nParis\n"


def test_the_prompts_example_loads():
    example, *_ = blocks("yaml", ALIGN)
    Path("prompts.yaml").write_text(example, "utf-8")
    assert len(read_prompts(Path("prompts.yaml"))) == 2


@pytest.mark.parametrize(
    "example", [each for each in blocks("yaml", *PAGES) if not re.match(r"# \w+\.yaml", each)]
)
def test_the_config_examples_load(example, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "clinic")
    Path("nevermute.yaml").write_text(example, "utf-8")
    assert load_config().project().policy.chain
