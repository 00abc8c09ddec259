"""`make test-live` itself, against a stand-in."""

import pytest

from tests import live
from tests.support import contract_model
from tests.support.stand_in import fails


@pytest.fixture(autouse=True)
def _vendors(lab, configure, monkeypatch):
    configure(providers={name: {"base-url": lab.url} for name in ("openai", "anthropic")})
    for spec in live.CHEAP_MODELS:
        lab.script(spec.partition(":")[2], contract_model.keeps_the_contract)


def test_each_vendor_with_a_key_is_in_the_table(monkeypatch, capsys):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, contract_model.KEY)
    assert live.main([]) == 0
    table = capsys.readouterr().out
    assert (table.count("| ok |"), "deepseek" in table) == (16, False)


def test_a_failure_is_shown_as_text_with_no_key(lab, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", contract_model.KEY)
    lab.script("m", fails(400, message=f"a | `b` {contract_model.KEY}"))
    assert live.main(["openai:m"]) == 1
    assert "a \\| 'b' ***`" in capsys.readouterr().out


def test_with_no_key_it_says_that_nothing_was_tested(capsys):
    assert (live.main([]), "nothing was tested" in capsys.readouterr().err) == (2, True)
