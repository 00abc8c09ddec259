"""The `speech-to-speech` key: its forms, its defaults, its prices and its weak points."""

import logging
from pathlib import Path

import pytest

from agent.cluster.cluster import Cluster
from agent.config import load_config
from agent.config.recipients import data_sent
from agent.errors import SetupError
from agent.launcher import validation
from model_layer import Price, Registry
from model_layer.usage import AudioUsage

OPENAI, QWEN = "openai:gpt-realtime-2.1", "dashscope:qwen3.8-omni-flash-realtime"
CONVERSATION = "the conversation, with its pictures, passages and tools"
USAGE = AudioUsage(
    1000, 500, 300, input_audio_tokens=600, output_audio_tokens=400, cached_audio_tokens=200
)


@pytest.fixture(autouse=True)
def _both_keys(monkeypatch):
    monkeypatch.setenv("DASHSCOPE_API_KEY", "sk-one")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-two")


def load(value=OPENAI, shared="", top=""):
    text = f"{top}\ndigitalhuman:\n  speech-to-speech: {value}\n  {shared}"
    Path("nevermute.yaml").write_text(text)
    return load_config()


def problems(config):
    points = validation.weak_points(config, config.project(), speech=True)
    return "\n".join(f"{point.problem}; {point.fix}" for point in points)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (OPENAI, [(OPENAI, None)]),
        ("' OpenAI: gpt-realtime-2.1 '", [(OPENAI, None)]),
        ("quick", [(OPENAI, None)]),
        ("{Model: quick, Voice: cedar}", [(OPENAI, "cedar")]),
        (f"[quick, {{model: '{QWEN}', voice: Evan}}]", [(OPENAI, None), (QWEN, "Evan")]),
        *((nothing, []) for nothing in ("off", "'Off'", "[]", "")),
    ],
)
def test_its_models_lead_only_a_calls_chain(value, expected):
    project = load(value, "model: ollama:m", f"aliases: {{quick: '{OPENAI}'}}").project()
    assert [(each.spec, each.voice) for each in project.speech_to_speech] == expected
    assert project.in_a_call().policy.chain == (*dict(expected), "ollama:m")
    assert project.policy.chain == ("ollama:m",)


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("Local:kokoro", "no local speech-to-speech model"),
        ("acme:m", "acme"),
        ("gpt-realtime-2.1", "provider:model"),
        ("on", ""),
        ("{voice: cedar}", "model"),
        (f"{{model: '{OPENAI}', speed: 2}}", "speed"),
        (f"['{OPENAI}', 'OPENAI:gpt-realtime-2.1']", "named twice"),
        ("ollama:m", "named twice"),
    ],
)
def test_a_bad_value_is_refused_by_its_key(value, error):
    with pytest.raises(SetupError, match=f"speech-to-speech.*{error}"):
        load(value, "model: ollama:m")


def test_a_projects_own_primary_takes_no_shared_one():
    own = f"{{model: 'ollama:m', speech-to-speech: '{QWEN}'}}"
    top = f"projects: {{1: {{}}, 2: {{model: 'ollama:m'}}, 3: {{speech-to-speech: off}}, 4: {own}}}"
    config = load(top=top)
    speakers = [[x.spec for x in each.speech_to_speech] for each in config.projects.values()]
    assert speakers == [[OPENAI], [], [], [QWEN]]
    assert data_sent(config, config.project("2")) == ["ollama (localhost) gets " + CONVERSATION]


@pytest.mark.parametrize("spec", [OPENAI, QWEN])
def test_the_defaults_add_no_other_vendor(spec):
    config = load(spec)
    (line,) = data_sent(config, config.project())
    assert line.startswith(vendor := spec.partition(":")[0])
    assert line.endswith(f"gets {CONVERSATION}; the visitor's voice; the agent's words")
    assert config.project().policy.primary.startswith(vendor)


def test_the_default_voice_is_the_models_own():
    value = f"{{model: '{OPENAI}', voice: cedar}}"
    voice = load(value).project().tts[0]
    assert (voice.provider, voice.voice) == ("openai", "cedar")
    assert [each.spec for each in load(value, "tts: ollama:v").project().tts] == ["ollama:v"]


def test_a_call_hedges_with_a_local_chat_model():
    config = load(shared="model: local:smollm2-135m")
    assert (config.project().call_policy.hedges, config.project().policy.hedges) == (True, False)
    assert "whole timeout" not in problems(config)


@pytest.mark.parametrize(
    ("value", "shared", "problem"),
    [
        (OPENAI, "stt: []", "hears nobody"),
        (OPENAI, "model: {hedge-after: off}", "the whole timeout of 8s"),
        (QWEN, "", "DASHSCOPE_WORKSPACE"),
        ("openai:new", "budget: {per-day: 1}", "audio-input and audio-output"),
    ],
)
def test_a_weak_point_is_named(value, shared, problem):
    assert problem in problems(load(value, shared))


def test_a_sound_set_up_has_no_weak_point(monkeypatch):
    monkeypatch.setenv("DASHSCOPE_WORKSPACE", "ws-1")
    assert problems(load(QWEN)) == problems(load(shared="budget: {per-day: 1}")) == ""


async def test_start_up_names_the_chain_and_goes_on_without_its_key(monkeypatch, caplog):
    monkeypatch.delenv("OPENAI_API_KEY")
    caplog.set_level(logging.INFO)
    config = load()
    validation.check(config, [config.project()], speech=True)
    validation.describe(config, speech=True)
    assert f"project 1 speech-to-speech: {OPENAI} -> model, in calls only" in caplog.text
    assert f"project 1 skips {OPENAI}: OPENAI_API_KEY" in caplog.text
    speakers = [(row.spec, row.state) for row in Cluster(config).report() if row.speaks]
    assert speakers == [(OPENAI, "no_key")]


def test_it_needs_a_budget_even_with_local_chat_models():
    config = load(shared="model: local:smollm2-135m")
    assert validation.needs_budget(config, config.project())


@pytest.mark.parametrize(
    "top",
    [
        "",
        "providers: {openai: {models: {gpt-realtime-2.1: {price: "
        "{input: 4, output: 24, cached: 0.4, audio-input: 32, audio-output: 64}}}}}",
    ],
    ids=["listed", "configured"],
)
def test_audio_tokens_have_their_own_price(top):
    text, audio, cached = 300 * 4 + 100 * 24, 400 * 32 + 400 * 64, 300 * 0.4
    cost = Registry(load(top=top).endpoints).resolve(OPENAI).cost(USAGE)
    assert cost == pytest.approx((text + audio + cached) / 1e6)


@pytest.mark.parametrize(
    ("price", "millionths"),
    [
        (Price(input=1, output=2, audio_input=10, audio_output=20), 400 + 200 + 6000 + 8000),
        (Price(input=0, output=0, audio_input=10, audio_output=20), 6000 + 8000),
        (Price(input=0, output=0), 0),
    ],
)
def test_a_price_may_leave_out_the_cache_or_be_free(price, millionths):
    assert price.of(USAGE) == pytest.approx(millionths / 1e6)


def test_audio_is_never_counted_at_the_price_of_text():
    assert Price(input=1, output=2).of(USAGE) is None
