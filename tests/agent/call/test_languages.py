"""A project's `languages`: its greetings, phrases and voices."""

import pytest

from agent.config import Ticket, load_config
from agent.conversation.assistant import Assistant
from agent.conversation.conversation import Conversation
from agent.errors import SetupError
from agent.listening.transcripts import cleaned
from agent.speech_services.chain import Link
from agent.speech_services.synthesis import voices_for
from agent.storage.store import CallLog, NoStore
from model_layer import Registry, TransientError
from tests.support.fakes import FakeModel
from tests.support.roomless import roomless_call

LANGUAGES = {
    "en": None,
    "JA-jp": {
        "greeting": "ようこそ。",
        "voice": "sakura",
        "phrases": {"Apology": "申し訳ありません。"},
    },
    "es": {"voice": {"model": "lab:otra", "voice": "lola"}},
}


@pytest.mark.parametrize(
    ("browser", "greeting"), [("ja", "ようこそ。"), ("es", "Welcome in!"), (None, "Welcome in!")]
)
async def test_the_greeting_follows_the_browser(configure, browser, greeting):
    configure(languages=LANGUAGES, greeting="Welcome in!")
    assistant = Assistant(load_config().project(), Registry(load_config().endpoints))
    ticket = Ticket(project="1", session="s", visitor="v", language=browser)
    assert Conversation(assistant, CallLog(NoStore(), "call", ticket)).greeting == greeting


@pytest.mark.looptime
async def test_japanese_keeps_its_script_and_gets_its_own_order_and_apology(configure):
    chain, providers = {"primary": "a:m", "fallback": []}, {"a": {"base-url": "http://127.0.0.1:1"}}
    configure(chain, providers, languages=LANGUAGES)
    async with roomless_call(model := FakeModel([TransientError("down")])) as call:
        await call.say("朝食は何時からですか？", seconds=2, then=8)
    system, question = model.requests[0].messages
    assert (system.text.endswith("Reply in Japanese."), question.text) == (
        True,
        "朝食は何時からですか？",
    )
    assert call.spoken == "申し訳ありません。"


def test_japanese_is_not_rewritten_in_a_project_that_does_not_list_it(configure):
    configure()
    assert cleaned("朝食は何時からですか？", load_config().project()) == "朝食は何時からですか？"


@pytest.mark.parametrize(
    ("text", "turn", "voice"),
    [
        ("朝食は七時からです。", "en", "sakura"),
        ("七時。", "ja", "sakura"),
        ("Claro,", "es", "lola"),
        ("El desayuno es a las siete.", "en", "lola"),
        ("Breakfast is at seven.", "es", None),
        ("早餐是七点。", "zh", None),
    ],
)
def test_each_language_has_its_voice(configure, text, turn, voice):
    configure(languages=LANGUAGES)
    links = [Link(each.spec, each.voice, each.language) for each in load_config().project().tts]
    assert voices_for(links, text, turn)[0].service == voice


def test_the_local_voices_are_not_given_a_script_that_they_cannot_read():
    links = [Link("local:piper", None, "en"), Link("local:kokoro", None)]
    assert (
        voices_for(links, "朝食は七時からです。", "ja")
        == voices_for(links, "안녕하세요", "en")
        == []
    )
    assert voices_for(links, "El desayuno es a las siete.", "es") == links


@pytest.mark.parametrize(
    ("languages", "cause"),
    [
        (["en", "japanese"], "language's code"),
        ({"es": {"phrases": {"sorry": "x"}}}, "known: apology"),
    ],
)
def test_a_mistake_is_named(configure, languages, cause):
    configure(languages=languages)
    with pytest.raises(SetupError, match=cause):
        load_config()
