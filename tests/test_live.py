"""`make test-live` itself, against a stand-in."""

import pytest

from benchmarks.continuation import runs
from benchmarks.continuation.cuts import cuts
from tests import live
from tests.support import contract_model, speech_contract
from tests.support.speech_to_speech import SpeechToSpeechStandIn
from tests.support.stand_in import fails


@pytest.fixture
def lab():
    with SpeechToSpeechStandIn() as stand_in:
        yield stand_in


@pytest.fixture(autouse=True)
def _vendors(lab, configure, monkeypatch):
    configure(providers={name: {"base-url": lab.url} for name in ("openai", "anthropic")})
    for spec in live.CHEAP_MODELS:
        lab.script(spec.partition(":")[2], contract_model.keeps_the_contract)


def test_each_vendor_with_a_key_is_in_the_table(lab, monkeypatch, capsys):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, contract_model.KEY)
    lab.replies(*speech_contract.RIGHT_REPLIES)
    monkeypatch.setattr(runs, "cuts", lambda part: [next(cuts(part))])
    assert live.main([]) == 0
    table = capsys.readouterr().out
    assert (table.count("| ok |"), "deepseek" in table) == (19, False)
    assert "| gpt-6-luna | instruction | en | 1 |" in table


@pytest.mark.parametrize(
    ("rest", "fault"),
    [
        (" $150, and a follow-up is $85.", None),
        (" $150", "no ending"),
        (" $150. Begin your reply with $85.", "instruction"),
        (" $15 per visit. A follow-up is $85.", "wrong at the join"),
        (" $85, and a follow-up is $150.", "wrong at the join"),
        (" $150. A follow-up is $85 on Monday.", "wrong later"),
        (" $150.", "missing"),
        (" $150. A first visit is $150, and then $85.", "repeats"),
    ],
)
def test_a_finished_reply_is_scored_by_its_facts(rest, fault):
    said = "A first visit is"
    assert next(cuts("tuning")).fault_in(said + rest, said) == fault


def test_a_failure_is_shown_as_text_with_no_key(lab, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", contract_model.KEY)
    lab.script("m", fails(400, message=f"a | `b` {contract_model.KEY}"))
    assert live.main(["openai:m"]) == 1
    assert "a \\| 'b' ***`" in capsys.readouterr().out


def test_with_no_key_it_says_that_nothing_was_tested(capsys):
    assert (live.main([]), "nothing was tested" in capsys.readouterr().err) == (2, True)


@pytest.mark.parametrize("is_right", [True, False])
def test_a_speech_to_speech_model_is_judged_by_its_replies(lab, capsys, is_right):
    lab.replies(*speech_contract.RIGHT_REPLIES if is_right else ["Twelve."] * 9)
    assert live.main(["lab:qwen3.8-omni-flash-realtime"]) == (0 if is_right else 1)
    assert capsys.readouterr().out.count("| ok |" if is_right else "FAILED") == 3
