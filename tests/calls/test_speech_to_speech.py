"""The wiring of speech-to-speech in a real room. Its behaviour is tested in tests/agent/call."""

import httpx
import pytest

from tests.calls.test_operation import jobs_of, taken_over
from tests.support.audio import audible_seconds, clip
from tests.support.caller import call
from tests.support.speech_to_speech import SpeechToSpeechStandIn
from tests.support.stand_in import says

pytestmark = pytest.mark.slow

SPEAKER, QUESTION = "lab:gpt-realtime-2.1", "What is the capital of France?"


@pytest.fixture
def lab():
    with SpeechToSpeechStandIn() as stand_in:
        yield stand_in


async def test_it_speaks_falls_back_and_gets_the_history_after_a_takeover(served, lab, configure):
    configure(model={"max-attempts": 1}, **{"speech-to-speech": SPEAKER})
    lab.replies("It is Paris.", "Bern.")
    lab.script("big", says("Rome."))
    worker = served()
    async with call(worker.url, "1") as caller, httpx.AsyncClient(base_url=worker.url) as http:
        first = await caller.say(clip("en_capital"))
        assert (first.heard, first.reply, first.model) == (QUESTION, "It is Paris.", SPEAKER)
        assert audible_seconds(first.audio) > 0.5
        assert not any("Paris" in seen.body["input"] for seen in lab.asked("voice"))

        lab.fail("close", once=True)
        second = await caller.type("And of Italy?")
        assert (second.reply, second.fallback) == ("Rome.", True)

        await taken_over(caller, lambda: [job.kill() for job in jobs_of(worker)])
        await caller.until(lambda: "say it again" in caller.exchange.reply, "the new agent")
        await caller.until(lambda: caller.is_idle, "silence")
        assert (await caller.type("And of Switzerland?")).reply == "Bern."
        record = (await http.get(f"/api/calls/{caller.call_id}")).json()
    said = [text for _, text in lab.sessions[-1].history]
    assert said[:4] == [QUESTION, "It is Paris.", "And of Italy?", "Rome."]
    assert [turn["model"] for turn in record["turns"][:2]] == [SPEAKER, "lab:big"]
