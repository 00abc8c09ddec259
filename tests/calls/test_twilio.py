"""Telephone calls through the bridge, in real rooms, with `streamdouble` as the caller."""

from pathlib import Path
from xml.etree import ElementTree

import httpx
import numpy as np
import pytest
from streamdouble import audio, g711
from streamdouble.chaos import Impairments
from streamdouble.scenario import Dtmf, Say, Wait, WaitFor

from agent.client.audio import read_clip
from agent.launcher.ports import free_port
from agent.text import phrases
from tests.support import carrier
from tests.support.audio import CLIPS, audible_seconds, clip
from tests.support.carrier import silence_until
from tests.support.processes import eventually, run
from tests.support.recordings import decoded, sounds_in
from tests.support.stand_in import answers, calling, says

pytestmark = pytest.mark.slow

DESK = "+14155550199"
AT_8_KHZ = np.frombuffer(clip("en_capital"), np.int16)[::3]
QUESTION = Say(Path("en_capital"), audio.frame_ulaw(g711.encode(AT_8_KHZ)))
TOOLS = f'''
from agent import Call

def put_through(call: Call):
    """Transfer the caller."""
    call.transfer("{DESK}", say="Hold on.")

def finish(call: Call):
    """End the call."""
    call.end(say="Bye.")
'''


@pytest.fixture
def http(configure, lab, monkeypatch):
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", carrier.TOKEN)
    Path("desk.py").write_text(TOOLS)
    phone = {"twilio": {"api-url": lab.url}, "allow": DESK}
    configure(greeting="Hello there.", phone=phone, tools=["desk:put_through", "desk:finish"])
    lab.script(None, answers({}))  # Twilio's REST API
    with httpx.Client(timeout=30) as client:
        yield client


def spoken(lab):
    return " ".join(seen.body["input"] for seen in lab.asked("voice"))


def updates(lab):
    return [seen for seen in lab.seen if "Twiml" in seen.body]


def the_record(http, url):
    (record,) = http.get(f"{url}/api/calls").json()["calls"]
    return record


def pitch(sound):
    samples = g711.decode(bytes(sound))
    return np.abs(np.fft.rfft(samples)).argmax() * 8000 / len(samples)


def test_a_caller_speaks_presses_keys_and_is_put_through_at_the_second_try(http, served, lab):
    lab.script("big", says("Paris."), calling("put_through"))
    url, form = served().url, carrier.new_call()

    def asks_for_transfer():
        earlier = len(updates(lab))
        yield Dtmf("42#")
        yield from silence_until(lambda: len(updates(lab)) > earlier)

    def first_leg():
        yield from (WaitFor("audio"), WaitFor("quiet"))
        yield QUESTION
        yield from silence_until(lambda: "Paris." in spoken(lab))
        yield Wait(0.5)
        yield from asks_for_transfer()

    def second_leg():
        yield from (WaitFor("audio"), Wait(2))
        yield from asks_for_transfer()

    twiml = carrier.post(http, f"{url}/api/run/1/twilio", form)
    call = carrier.stream(twiml, first_leg(), impairments=Impairments(loss=0.02, jitter_ms=30))
    assert not call.violations
    assert pitch(call.audio_received) == pytest.approx(440, abs=10)
    assert lab.asked("big")[-1].texts[-3:] == ["What is the capital of France?", "Paris.", "42"]
    assert updates(lab)[0].path.endswith(f"/Calls/{call.identity.call_sid}.json")

    dial = ElementTree.fromstring(updates(lab)[0].body["Twiml"]).find("Dial")
    busy = form | {"DialCallStatus": "busy", "CallStatus": "in-progress"}
    carrier.stream(carrier.post(http, dial.get("action"), busy), second_leg())
    assert phrases.NOBODY_CAME["en"] in " ".join(map(str, lab.asked("big")[-1].texts))

    number = ElementTree.fromstring(updates(lab)[1].body["Twiml"]).find("Dial/Number")
    assert number.text == DESK
    carrier.post(http, number.get("statusCallback"), carrier.new_call())
    assert eventually(lambda: the_record(http, url)["ending"]) == "it was transferred"


def test_another_web_server_picks_up_a_call_whose_server_was_killed(http, served, start, lab):
    lab.script("big", says("Noted."), calling("finish"))
    other, port, form = served().url, free_port(), carrier.new_call()
    doomed = start("web", "--port", port, until="serving http")

    def first_leg():
        yield from (WaitFor("audio"), Dtmf("7#"))
        yield from silence_until(lambda: "Noted." in spoken(lab))
        yield Wait(1)
        doomed.process.kill()
        yield Wait(5)

    def second_leg():
        yield from (WaitFor("audio"), Wait(0.5), QUESTION, Wait(10))

    twiml = carrier.post(http, f"http://127.0.0.1:{port}/api/run/1/twilio", form)
    carrier.stream(twiml, first_leg())
    twiml = carrier.post(http, twiml.findtext("Redirect"), form, through=other)
    call = carrier.stream(twiml, second_leg(), through=other)

    assert lab.asked("big")[-1].texts[-3:] == ["7", "Noted.", "What is the capital of France?"]
    assert call.closed_early
    assert call.marks_echoed  # the bridge waited for the goodbye to be played
    last = carrier.post(http, twiml.findtext("Redirect"), form, through=other)
    assert carrier.verbs(last) == ["Hangup"]
    assert eventually(lambda: the_record(http, other)["ending"]) == "a tool ended it"


def test_talk_calls_by_telephone_with_no_carrier(http, served, lab):
    lab.script("big", says("Paris."), says("Noted."))
    with Path("nevermute.yaml").open("a") as config:
        config.write("records: {audio: on}")
    url, options = served().url, ("--phone", "--keys", "42#", "--from", "+442079460000")
    talk = run("talk", CLIPS / "en_capital.wav", *options, "--out", "reply.wav", "--url", url)
    assert talk.stdout.splitlines() == [
        "you:   What is the capital of France?",
        "agent: Paris.",
        "you:   42#",
        "agent: Noted.",
    ], talk.stderr
    assert audible_seconds(read_clip(Path("reply.wav"))) > 0.2
    assert eventually(lambda: the_record(http, url)["ending"])
    visitor, agent = decoded(
        http.get(f"{url}/api/calls/{the_record(http, url)['id']}/audio").content
    )
    assert sounds_in(agent)[0][1] < sounds_in(visitor)[0][0] < sounds_in(agent)[-1][0]
    assert spoken(lab).startswith(phrases.RECORDED["en"])
    assert "+442079460000" in http.get(f"{url}/api/calls.jsonl").text
