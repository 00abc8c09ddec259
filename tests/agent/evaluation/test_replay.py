"""A recording, played to the listener."""

import asyncio
from contextlib import aclosing, closing

import numpy as np
import pytest
from typer.testing import CliRunner

from agent.cli import app
from agent.config import Ticket, load_config
from agent.errors import SetupError
from agent.evaluation.replay import PatientChain, Replay
from agent.evaluation.stored_call import StoredCall
from agent.listening.listener import Listener
from agent.listening.voice_activity import WINDOW_SAMPLES
from agent.speech_services.chain import Link
from agent.speech_services.interfaces import INPUT_SAMPLE_RATE, Recogniser
from agent.storage import LocalStore
from agent.storage.recordings.archive import Archive
from agent.storage.schema import CallUpdate, TurnRecord
from model_layer import TransientError
from tests.support.listening import buzz, mixed, quiet, speech
from tests.support.recordings import parts_of
from tests.support.stand_in import hears

BEGAN, SECONDS = 1000, 14
ORDER = "I would like a table for two."


class ByLength(Recogniser):
    """Gives the text whose key is nearest to the seconds of sound that it hears."""

    def __init__(self, texts, delay=0):
        self.texts, self.delay = texts, delay

    async def transcribe(self, utterance):
        samples = np.frombuffer((await utterance.whole()).data, np.int16)
        await asyncio.sleep(self.delay)
        if not self.texts:
            raise TransientError("it is down")
        seconds = np.count_nonzero(samples) / INPUT_SAMPLE_RATE
        return self.texts[min(self.texts, key=lambda length: abs(length - seconds))]


def side(sounds):
    """`sounds` has the start of each, and its audio."""
    audio = mixed(quiet(SECONDS), *(quiet(start) + sound for start, sound in sounds.items()))
    samples = np.frombuffer(audio, np.int16)
    return samples[: len(samples) // WINDOW_SAMPLES * WINDOW_SAMPLES].reshape(-1, WINDOW_SAMPLES)


def hum(seconds):
    return (3000 * np.sin(np.arange(seconds * INPUT_SAMPLE_RATE) / 9)).astype(np.int16).tobytes()


def spoken(at, heard, reply="Fine."):
    facts = {"heard": heard, "reply": reply, "confirmed": 0.3, "first_audio": 0.4}
    return TurnRecord(id="", at=BEGAN + at, source="speech", **facts)


def said(at, reply):
    return TurnRecord(id="", at=BEGAN + at, source="agent", reply=reply)


@pytest.fixture
def replayed(configure):
    async def replay(turns, visitor, agent, *recognisers, patience="normal"):
        configure(patience=patience)
        links = [Link(f"lab:{number}", each) for number, each in enumerate(recognisers)]
        listener = Listener(
            load_config().project(), chain := PatientChain(links, None), lambda _: 1
        )
        ticket = Ticket(project="1", session="s", visitor="v")
        call = StoredCall(
            id="call", ticket=ticket, is_typed=False, began=0, audio_began=BEGAN, turns=turns
        )
        return await Replay(listener, chain, call).run(side(visitor), side(agent))

    return replay


@pytest.mark.looptime
async def test_a_recognisers_delay_changes_nothing_and_only_a_failure_brings_the_backup(replayed):
    call = [spoken(2.5, ORDER)], {1: buzz(1.5)}, {2.9: hum(1)}
    backup = ByLength({1: "Other words."})
    prompt = await replayed(*call, ByLength({1: ORDER}), backup)
    assert await replayed(*call, ByLength({1: ORDER}, delay=20), backup) == prompt
    ((then, now),) = prompt
    assert (then.at, now.text, now.reason) == (pytest.approx(2.8), ORDER, "words")
    assert now.last_word_at == pytest.approx(2.5, abs=0.05)
    ((_, now),) = await replayed(*call, ByLength({}), backup)
    assert now.text == "Other words."
    with pytest.raises(SetupError, match=r"no recogniser answered at 2\.6 s: lab:0: it is down"):
        await replayed(*call, ByLength({}))


@pytest.mark.looptime
async def test_more_patience_joins_two_turns_though_the_agent_spoke_between_them(replayed):
    texts = {1.5: "I would like a table for", 0.8: "two at seven, please."}
    turns = [spoken(2.5, texts[1.5], "For"), spoken(4.6, texts[0.8])]
    call = turns, {1: buzz(1.5), 3.8: buzz(0.8)}, {2.9: hum(1), 5: hum(1)}
    (first, second) = await replayed(*call, ByLength(texts), patience="patient")
    assert (first[1], second[1].text) == (None, " ".join(texts.values()))


@pytest.mark.looptime
@pytest.mark.parametrize(("goes_on_at", "count"), [(4.3, 1), (7, 2)])
async def test_a_visitor_who_goes_on_before_a_reply_could_play_keeps_their_turn(
    replayed, goes_on_at, count
):
    texts = {1.5: ORDER, 5: "And I would like it by the window, if that is possible."}
    call = [spoken(goes_on_at + 5, "")], {1: buzz(1.5), goes_on_at: buzz(5)}, {}
    pairs = await replayed(*call, ByLength(texts))
    assert (len(pairs), pairs[0][1].text.startswith(ORDER)) == (count, True)


@pytest.mark.looptime
async def test_an_okay_in_the_agents_speech_is_no_turn_but_an_answer_to_its_question_is(replayed):
    turns = [said(0.1, "We have many rooms, and all of them are by the sea. Shall I book one?")]
    okays = {2: buzz(0.4), 8.5: buzz(0.4)}
    ((then, now),) = await replayed(turns, okays, {0.3: hum(7.5)}, ByLength({0.4: "Okay."}))
    assert (then, round(now.last_word_at)) == (None, 9)


@pytest.mark.looptime
async def test_the_agents_question_tells_the_listener_what_to_wait_for(replayed):
    async def end_after(question):
        call = [said(0.1, question)], {3: buzz(1)}, {0.3: hum(2)}
        return (await replayed(*call, ByLength({1: "Four one five."})))[0][1]

    number = await end_after("What is your phone number?")
    assert number.reason == "dictation"
    assert number.waited > (await end_after("What is your room number?")).waited


@pytest.mark.looptime
async def test_turns_stay_apart_while_a_person_has_the_call(replayed):
    turns = [spoken(2.5, ORDER, None), spoken(6, ORDER, None)]
    pairs = await replayed(turns, {1: buzz(1.5), 4.5: buzz(1.5)}, {}, ByLength({1: ORDER}))
    assert [now.text for _, now in pairs] == [ORDER, ORDER]


def test_the_command_plays_a_stored_recording_to_the_projects_recogniser(lab, configure):
    configure()
    lab.script("ears", hears("What is the capital of France?"))
    question = quiet(1) + speech("en_capital")
    turn = spoken(len(question) / 2 / INPUT_SAMPLE_RATE, "What is the capital of Greece?")

    async def store_calls():
        async with aclosing(LocalStore()) as store:
            for call in ("recorded", "other"):
                ticket = Ticket(project="1", session=call, visitor="v")
                await store.note(CallUpdate(call=call, ticket=ticket, turn=turn))
            with closing(Archive(store.records.database)) as archive:
                for part in parts_of(question, b"", BEGAN):
                    await archive.add("recorded", *part)

    def run(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    asyncio.run(store_calls())
    table = run("test", "--from-call", "recorded", "--replay")
    assert "1 spoken turn in the call, 1 now; 1 ending at the same word." in table
    assert table.index("Greece") < table.index("France")
    with pytest.raises(SetupError, match="'other' has no recording"):
        run("test", "--from-call", "other", "--replay")
    assert run("audit").endswith("operator\tlisten\trecorded\n")
