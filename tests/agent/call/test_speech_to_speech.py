"""Calls that a speech-to-speech stand-in leads, in virtual time, with the socket in memory."""

import asyncio
import itertools
import json
import random
from types import SimpleNamespace

import aiohttp
import pytest
from multidict import CIMultiDict

from agent import Call
from agent.conversation import events
from agent.loadtest.stand_ins import Faults
from agent.loadtest.stand_ins.realtime import Realtime, Reply
from agent.speech_services.sockets import SocketService
from agent.text import phrases
from model_layer import TransientError
from tests.support.fakes import FakeModel, said_in, spoken
from tests.support.fakes import calls as chat_calls
from tests.support.pictures import PNG
from tests.support.roomless import roomless_call
from tests.support.speech_to_speech import RecordedSession, calls

pytestmark = pytest.mark.looptime

QUESTION, ANSWER = "What is the capital of France?", "It is Paris, which lies on the Seine."
LONG = (
    "The first hall has bronzes. The second has maps. The third has coins from the south. "
    "The fourth has paintings of rivers, and the last one has a small shop."
)
BACKUP, HEARD = "The backup answers.", "(speech)"
OPENAI, QWEN = "s:gpt-realtime-2.1", "s:qwen3.8-omni-flash-realtime"
both_dialects = pytest.mark.parametrize("spec", [OPENAI, QWEN])
bookings = []


async def book(tickets: int) -> str:
    """Book tickets."""
    bookings.append(tickets)
    return "booked"


class SocketEnd:
    """What the client and the stand-in use of aiohttp's sockets."""

    def __init__(self):
        self.inbox, self.other = asyncio.Queue(), None

    async def send_str(self, text):
        message = aiohttp.WSMessage(aiohttp.WSMsgType.TEXT, text, None)
        self.other.inbox.put_nowait(message)

    async def send_json(self, event):
        await self.send_str(json.dumps(event))

    async def close(self):
        for end in (self, self.other):
            end.inbox.put_nowait(aiohttp.WSMessage(aiohttp.WSMsgType.CLOSED, None, None))

    async def receive(self):
        return await self.inbox.get()

    async def __aiter__(self):
        while (message := await self.receive()).type is aiohttp.WSMsgType.TEXT:
            yield message


class Service(Realtime):
    def __init__(self):
        super().__init__(transcribe=lambda audio: HEARD, reply=lambda asked: ANSWER)
        self.sessions, self.handshakes, self.tasks = [], 0, []

    async def connect(self, url):
        self.handshakes += 1
        await asyncio.sleep(0.1)
        if self.faults.refusal:
            raise TransientError("refused")
        ours, theirs = SocketEnd(), SocketEnd()
        ours.other, theirs.other = theirs, ours
        request = SimpleNamespace(
            query={"model": url.split("=")[1]}, headers=CIMultiDict(), path=""
        )
        self.sessions.append(session := RecordedSession(self, request))
        self.tasks.append(asyncio.create_task(session.run(theirs)))
        return ours

    def replies(self, *replies):
        self.script.extend(Reply(each) if isinstance(each, str) else each for each in replies)

    @property
    def last_prompt(self):
        """All that the model was given for its last response, as one text."""
        *_, response = (each for session in self.sessions for each in session.responses)
        return response.settings["instructions"] + json.dumps(response.context, ensure_ascii=False)


@pytest.fixture
async def service(monkeypatch):
    service = Service()
    monkeypatch.setattr(SocketService, "open", lambda self: service.connect(self._url))
    yield service
    await asyncio.gather(*service.tasks)
    assert not [each for session in service.sessions for each in session.mistyped]
    codes = {error["code"] for session in service.sessions for error in session.errors}
    assert codes <= {"session_expired", *(x.dialect.nothing_to_cancel[0] for x in service.sessions)}


@pytest.fixture(autouse=True)
def configure(configure):
    def write(spec=OPENAI, **project):
        price = {"input": 1, "output": 2, "audio-input": 10, "audio-output": 20}
        providers = {prefix: {"base-url": "http://127.0.0.1:1/v1"} for prefix in "as"}
        providers["s"]["models"] = {"*": {"price": price}}
        chain = {"primary": "a:m", "fallback": [], "hedge-after": "auto", "backoff": "300ms"}
        configure(chain, providers, **{"speech-to-speech": spec}, **project)

    bookings.clear()
    write()
    return write


def backup(text=BACKUP):
    return FakeModel(spoken(text))


async def wait_after(call, then=6):
    ended = await call.say(QUESTION, then=then)
    return next(moment for moment in call.loudspeaker.sounded_at if moment > ended) - ended


@both_dialects
async def test_the_model_hears_the_audio_and_its_own_voice_is_played(service, configure, spec):
    configure(spec, instructions="You guide a museum.")
    async with roomless_call(chat := backup()) as call:
        speaking = asyncio.create_task(wait_after(call))
        await asyncio.sleep(1.2)
        (session,) = service.sessions
        streamed = len(session.buffer) / 2 / session.dialect.input_rate
        assert streamed > 0.9
        assert not session.responses
        assert await speaking < 0.7
    assert session.history == [("user", HEARD), ("assistant", ANSWER)]
    assert "You guide a museum." in service.last_prompt
    assert QUESTION not in service.last_prompt
    assert (chat.requests, call.voice.asked) == ([], [])
    assert call.history == [("user", QUESTION), ("assistant", ANSWER)]
    captions = [each.text for each in call.all(events.Caption) if each.speaker == "agent"]
    assert "".join(captions) == ANSWER
    (turn,) = call.records
    assert (turn.model, turn.fallback, call.models) == (spec, False, [(spec, False)])
    assert 0.4 < turn.first_audio < 0.7
    (step,) = (each for each in turn.steps if each.stage == "model")
    assert step.cost > 10e-6 * step.output_tokens
    assert not step.is_estimate


async def test_a_second_turn_sends_only_its_own_audio(service):
    async with roomless_call(backup()) as call:
        for _ in range(2):
            await call.say(QUESTION, then=6)
    (session,) = service.sessions
    assert session.history == [("user", HEARD), ("assistant", ANSWER)] * 2
    kinds = {event["type"].split(".")[-1] for event in session.received}
    assert kinds == {"update", "append", "commit", "create"}
    sent = sum(len(each["audio"]) * 3 / 4 for each in session.events("input_audio_buffer.append"))
    assert sent / 48_000 < 2 * 2.3


@both_dialects
async def test_typed_text_is_answered_after_the_greeting(service, configure, spec):
    configure(spec, greeting="Welcome to the museum.")
    async with roomless_call(backup()) as call:
        await call.agent.begin()
        call.input.add_text(QUESTION)
        await asyncio.sleep(6)
    assert call.history[1:] == [("user", QUESTION), ("assistant", ANSWER)]
    assert "Welcome to the museum." in service.last_prompt
    assert QUESTION in service.last_prompt


@both_dialects
async def test_after_an_interruption_the_model_knows_only_what_was_heard(service, configure, spec):
    configure(spec)
    service.replies(LONG)
    async with roomless_call(backup()) as call:
        await call.say(QUESTION, then=4.2)
        await call.say("Stop, what time is it in London?", then=6)
    assert "The second has maps." in call.history[1][1] in service.last_prompt
    assert "coins" not in service.last_prompt


@both_dialects
async def test_a_visitor_who_goes_on_is_heard_whole_and_answered_once(service, configure, spec):
    configure(spec)
    async with roomless_call(backup()) as call:
        await call.say(QUESTION, then=0.7)
        await call.say("And of Spain?", seconds=1, then=6)
    assert call.history == [("user", f"{QUESTION} And of Spain?"), ("assistant", ANSWER)]
    *_, session = (each for each in service.sessions if each.responses)
    assert session.history == [("user", HEARD), ("assistant", ANSWER)]
    assert len(session.audio[session.items[0]["id"]]) / 2 / session.dialect.input_rate > 2.5


@both_dialects
@pytest.mark.parametrize("fault", ["hang", "fail", "silent", "close", "expire"])
async def test_the_cascade_answers_the_same_turn_and_the_model_returns(
    service, configure, spec, fault
):
    configure(spec)
    async with roomless_call(chat := backup()) as call:
        usual = [await wait_after(call, then=4) for _ in range(3)][-1]
        service.faults = Faults(fault=fault, once=True)
        assert await wait_after(call) - usual < 0.7
        assert await wait_after(call) == pytest.approx(usual, abs=0.1)
    assert chat.requests[0].messages[-1].text == QUESTION
    assert call.history[-3:] == [("assistant", BACKUP), ("user", QUESTION), ("assistant", ANSWER)]
    assert call.models[-2:] == [("a:m", True), (spec, False)]
    assert BACKUP in service.last_prompt


@pytest.mark.parametrize("fault", ["stall", "close-mid-answer"])
async def test_the_cascade_finishes_a_reply_with_no_gap_and_no_lost_word(service, fault):
    async with roomless_call(chat := backup(LONG)) as call:
        for _ in range(3):
            await call.say(QUESTION, then=4)
        service.replies(LONG)
        service.faults = Faults(fault=fault, once=True, after_seconds=3)
        ended = await call.say(QUESTION, then=15)
    assert call.history[-1] == ("assistant", LONG)
    assert [x.name for x in call.records[-1].steps if x.stage == "model"] == [OPENAI, "a:m"]
    said = said_in(chat.requests[0])
    assert 30 < len(said) <= 3 / 0.06  # the stand-in has spoken this many characters
    assert call.spoken == LONG.removeprefix(said).strip()
    sounds = [moment for moment in call.loudspeaker.sounded_at if moment > ended]
    assert max(b - a for a, b in itertools.pairwise(sounds)) < 0.1


async def test_a_pause_in_the_stream_changes_no_voice_while_its_audio_lasts(service, monkeypatch):
    sent = []

    async def pause_once(self, text, send=SocketEnd.send_str):
        sent.extend(["chunk"] * ("output_audio.delta" in text))
        if len(sent) == 30:
            sent.append("pause")
            await asyncio.sleep(2)
        await send(self, text)

    monkeypatch.setattr(SocketEnd, "send_str", pause_once)
    service.replies(LONG)
    async with roomless_call(chat := backup()) as call:
        await call.say(QUESTION, then=12)
    assert "pause" in sent
    assert (call.history[-1][1], chat.requests) == (LONG, [])


async def test_a_model_that_is_down_is_skipped_until_a_probe_finds_it_well(service, configure):
    configure(**{"check-in-after": "off"})
    service.faults = Faults(refusal=503)
    async with roomless_call(backup()) as call:
        for _ in range(3):
            await call.say(QUESTION, then=4)
        assert [s.outcome for s in call.records[-1].steps if s.name == OPENAI] == ["skipped"]
        await asyncio.sleep(60)
        assert service.handshakes < 25
        service.faults, sounds = Faults(), len(call.loudspeaker.sounded_at)
        await asyncio.sleep(15)
        assert len(call.loudspeaker.sounded_at) == sounds  # a probe is not heard
        await call.say(QUESTION, then=4)
    assert call.models == [("a:m", True)] * 3 + [(OPENAI, False)]
    assert service.last_prompt.count(BACKUP) == 3
    assert "Say OK" not in service.last_prompt


async def test_the_next_in_a_list_answers_before_the_cascade(service, configure):
    configure([OPENAI, {"model": QWEN, "voice": "Serena"}])
    service.faults = Faults(fault="close", once=True)
    async with roomless_call(chat := backup()) as call:
        await call.say(QUESTION, then=5)
    assert (call.models, chat.requests) == ([(QWEN, True)], [])
    assert "Serena" in [session.settings.get("voice") for session in service.sessions]


async def test_a_session_is_renewed_before_its_limit(service):
    service.faults = Faults(session_seconds=20)
    async with roomless_call(backup()) as call:
        waits = [await wait_after(call, then=3.5) for _ in range(12)]
    assert max(waits) - min(waits) < 0.1
    assert set(call.models) == {(OPENAI, False)}
    assert len(service.sessions) >= 3
    assert not any(each.errors for each in service.sessions)
    assert service.last_prompt.count(ANSWER) == 11


@both_dialects
async def test_a_tool_runs_and_the_model_words_its_result(service, configure, spec):
    configure(spec, tools=[f"{__name__}:book"])
    service.replies(Reply("One moment.", [("book", {"tickets": 2})]), "You have two tickets.")
    async with roomless_call(backup()) as call:
        await call.say("Please book two tickets.", then=8)
    assert bookings == [2]
    assert service.sessions[0].history[2:] == [
        *(("book", {"tickets": 2}), ("output", "booked"), ("assistant", "You have two tickets."))
    ]
    assert call.records[0].reply == "One moment. You have two tickets."


@both_dialects
@pytest.mark.parametrize("closes_at", ["the call", "the result"])
async def test_a_close_around_a_tool_runs_it_once(service, configure, spec, closes_at):
    configure(spec, tools=[f"{__name__}:book"])
    service.replies(calls("book", tickets=2))
    faults = iter(["close-after-tool-call"] if closes_at == "the call" else [None])
    service.take_fault = lambda: next(faults, "close")
    chat = FakeModel([0.1, chat_calls("book", '{"tickets": 2}')], spoken(BACKUP))
    async with roomless_call(chat) as call:
        await call.say("Please book two tickets.", then=8)
    assert (bookings, call.history[-1]) == ([2], ("assistant", BACKUP))


@both_dialects
async def test_a_tool_with_confirm_waits_for_the_visitors_yes(service, configure, spec):
    configure(spec, tools=[{"function": f"{__name__}:book", "confirm": "Book {{tickets}}?"}])
    service.replies(calls("book", tickets=2), "They are booked.")
    async with roomless_call(backup()) as call:
        await call.say("Please book two tickets.", then=5)
        assert (call.spoken, bookings) == ("Book 2?", [])
        await call.say("Yes.", seconds=0.5, then=6)
    assert (bookings, call.history[-1]) == ([2], ("assistant", "They are booked."))


async def test_what_is_said_to_a_person_is_not_sent(service):
    async with roomless_call(backup()) as call:
        call.agent.is_on_hold = True
        await call.say(QUESTION, then=3)
    assert [each["type"] for each in service.sessions[0].received] == ["session.update"]


@pytest.mark.parametrize("seed", range(6))
async def test_any_faults_and_interruptions_leave_the_model_with_our_history(
    service, configure, seed
):
    chance = random.Random(seed)
    configure([OPENAI, QWEN][seed % 2])
    faults = ["hang", "fail", "silent", "close", "stall", "close-mid-answer", None, None, None]
    async with roomless_call(backup(LONG)) as call:
        for _ in range(6):
            service.faults = Faults(fault=chance.choice(faults), once=True)
            service.replies(LONG)
            await call.say(QUESTION, chance.uniform(0.6, 1.5), then=chance.uniform(0.3, 4))
        service.faults = Faults()
        await asyncio.sleep(25)
        service.script.clear()
        await call.say(QUESTION, then=4)
    *earlier, last = [text for role, text in call.history if role == "assistant"]
    assert last == ANSWER
    assert not any(turn.failed for turn in call.records)
    assert all(LONG.startswith(text) and text in service.last_prompt for text in earlier)
    assert service.last_prompt.count("small shop") == sum("small shop" in x for x in earlier)


@pytest.fixture
def rewrite(monkeypatch):
    """Makes the service another kind of server. `change` gives the events in place of each one."""
    send = SocketEnd.send_str

    def rewrite(change):
        async def send_str(self, text):
            event = json.loads(text)
            is_clients = event["type"] in ("response.create", "response.cancel")
            for each in [event] if is_clients else change(event):
                await send(self, json.dumps(each))

        monkeypatch.setattr(SocketEnd, "send_str", send_str)

    return rewrite


def without(*kinds, **response):
    """Drops events of these kinds, and replaces these fields at a response's end."""

    def change(event):
        if event["type"] == "response.done":
            event["response"] |= response
        return [] if any(kind in event["type"] for kind in kinds) else [event]

    return change


OTHER_SERVERS = {
    "no output at the end": without(output=None),
    "only deltas": without("output_item", "transcript.done", output=[], status=None, usage=None),
    "a transcript in one piece": without("transcript.delta", output=[]),
    "a transcript only at the end": without("transcript"),
    "no acknowledgements": without("session.created", "committed", "item.added", "item.deleted"),
    "no numbers in the usage": without(usage={"input_tokens": "9", "output_tokens": -1}),
}


@pytest.mark.parametrize("server", OTHER_SERVERS)
async def test_a_server_that_leaves_things_out_still_holds_the_call(
    service, configure, rewrite, server
):
    configure(tools=[f"{__name__}:book"])
    rewrite(OTHER_SERVERS[server])
    service.speed = 1.2
    service.replies(calls("book", tickets=2), LONG, LONG)
    async with roomless_call(chat := backup()) as call:
        await call.say("Please book two tickets.", then=14)
        await call.say(QUESTION, then=2.5)
        await call.say("Stop, what time is it in London?", then=6)
    assert (bookings, chat.requests, call.spoken) == ([2], [], "")
    assert (call.records[0].reply, call.history[-1][1]) == (LONG, ANSWER)
    assert service.last_prompt.count("small shop") == 1
    assert all(step.cost > 0 for step in call.records[0].steps if step.stage == "model")


@both_dialects
async def test_a_server_with_no_transcript_gives_no_turn_two_answers(
    service, configure, rewrite, spec, caplog
):
    configure(spec)
    rewrite(without("transcript", "output_item", output=[]))
    async with roomless_call(chat := backup()) as call:
        await call.say(QUESTION, then=8)
        assert (call.history[-1], chat.requests) == (("assistant", "[…]"), [])
        assert not call.conversation.is_reply_owed
        assert "no transcript" in caplog.text
        sounds = len(call.loudspeaker.sounded_at)
        await call.say(QUESTION, then=8)  # its audio now waits for words, so it is never heard
        assert call.history[-1] == ("assistant", BACKUP)
        seconds = 0.02 * (len(call.loudspeaker.sounded_at) - sounds)
        assert seconds == pytest.approx(0.06 * len(BACKUP), abs=0.1)
        rewrite(without())
        await call.say(QUESTION, then=8)
    assert call.history[-1] == ("assistant", ANSWER)


async def test_a_close_after_whole_words_repeats_none_of_them(service, configure):
    configure(tools=[f"{__name__}:book"])
    service.replies(Reply(LONG, [("book", {"tickets": 2})]))
    service.faults = Faults(fault="close-after-tool-call", once=True)
    chat = FakeModel([0.1, chat_calls("book", '{"tickets": 2}')], spoken(BACKUP))
    async with roomless_call(chat) as call:
        await call.say("Please book two tickets.", then=15)
    assert (said_in(chat.requests[0]), call.spoken, bookings) == (LONG, BACKUP, [2])


async def test_chinese_and_a_split_emoji_arrive_whole(service, rewrite):
    def split(event):
        if "transcript.delta" not in event["type"]:
            return [event]
        return [event | {"delta": x} for x in event["delta"].replace("😀", "\ud83d\ude00")]

    rewrite(split)
    service.replies(answer := "法国的首都是巴黎😀，门票150元。")
    async with roomless_call(backup()) as call:
        await call.say("法国的首都是哪里？", then=6)
    assert call.history[-1] == ("assistant", answer)


@pytest.mark.parametrize(
    "odd",
    [
        {"type": "response.output_audio.delta", "delta": "A"},
        {"type": "response.output_audio.delta", "delta": "QEBA" * 5_000_000},
        {"type": "response.output_audio_transcript.delta", "delta": 7},
        {"type": "response.output_item.added", "item": None},
        {"type": "response.done"},
        {"type": "response.done", "response": {"output": [{"type": "function_call"}]}},
        {"type": "error", "error": None},
        [],
    ],
    ids=lambda odd: str(odd)[:60],
)
async def test_the_cascade_answers_after_a_malformed_or_endless_event(
    service, rewrite, odd, caplog
):
    rewrite(lambda event: [odd] if event["type"] == "response.created" else [event])
    async with roomless_call(backup()) as call:
        await call.say(QUESTION, then=5)
    assert call.history[-1] == ("assistant", BACKUP)
    assert not [each for each in caplog.records if each.exc_info]


async def test_qwen_gets_a_typed_question_once_and_not_as_an_instruction(service, configure):
    configure(QWEN)
    async with roomless_call(backup()) as call:
        call.input.add_text(QUESTION)
        await asyncio.sleep(5)
    assert service.last_prompt.count(QUESTION) == 1
    assert service.sessions[0].history[0] == ("user", QUESTION)


@both_dialects
async def test_passages_are_text_beside_the_questions_audio(service, configure, spec):
    async def search(*_):
        return [SimpleNamespace(source="facts.md", text="The tower has 330 metres.")], None

    configure(spec)
    async with roomless_call(backup()) as call:
        retriever = SimpleNamespace(search=search, start=str, aclose=lambda: asyncio.sleep(0))
        call.conversation.assistant.retriever = retriever
        await call.say(QUESTION, then=5)
    assert "330 metres" in service.last_prompt
    assert QUESTION not in service.last_prompt
    assert call.models == [(spec, False)]


@pytest.mark.parametrize(("spec", "answered_by"), [(OPENAI, OPENAI), (QWEN, "a:m")])
async def test_a_picture_goes_to_a_model_that_sees_it(service, configure, spec, answered_by):
    configure(spec)
    async with roomless_call(chat := backup()) as call:
        chat.sees_images = True
        await call.input.add_picture(lambda: asyncio.sleep(0, PNG))
        await call.say(QUESTION, then=5)
    assert call.records[-1].model == answered_by
    assert spec == QWEN or "input_image" in service.last_prompt


@both_dialects
async def test_a_promise_is_kept_after_a_reminder_that_is_not_heard(service, configure, spec):
    configure(spec, tools=[f"{__name__}:book"])
    service.replies("Let me book that for you.", Reply("OK", [("book", {"tickets": 2})]), "Done.")
    async with roomless_call(backup()) as call:
        await call.say("Please book two tickets.", then=8)
    assert (bookings, call.records[0].reply) == ([2], "Let me book that for you. Done.")
    assert "A note from the system" not in service.last_prompt


@both_dialects
async def test_words_before_a_tool_with_confirm_are_stopped(service, configure, spec):
    configure(spec, tools=[{"function": f"{__name__}:book", "confirm": "Book {{tickets}}?"}])
    service.replies(Reply(f"{ANSWER} They are booked.", [("book", {"tickets": 2})]), "Done.")
    async with roomless_call(backup()) as call:
        await call.say("Please book two tickets.", then=7)
        assert (call.spoken, bookings) == ("Book 2?", [])
        await call.say("Yes.", seconds=0.5, then=6)
    assert "booked" not in call.records[0].reply
    assert "They are booked" not in service.last_prompt
    assert bookings == [2]


async def look_up(call: Call) -> str:
    """Find the address."""
    await asyncio.sleep(4)
    call.show({"title": "Main hall", "text": "12 River Road."})
    return "shown"


async def test_a_filler_and_a_card_are_said_on_the_telephone_in_order(service, configure):
    configure(tools=[f"{__name__}:look_up"])
    service.replies(calls("look_up"), "That is the address.")
    async with roomless_call(backup(), phone="sip") as call:
        await call.say("Where are you?", then=12)
    reply = call.records[0].reply
    assert reply.startswith(phrases.FILLER["en"])
    assert " ".join(reply.split()).endswith("Main hall 12 River Road. That is the address.")
    assert call.history[-1] == ("assistant", "That is the address.")


@pytest.mark.parametrize("seconds", [0.05, 1.5])
async def test_push_to_talk_is_answered_however_short(service, configure, seconds):
    configure(**{"turn-taking": "manual"})
    async with roomless_call(backup()) as call:
        call.live.listener.note_button(is_down=True)
        await call.say("Yes.", seconds)
        call.live.listener.note_button(is_down=False)
        await asyncio.sleep(5)
    assert service.sessions[0].history == [("user", HEARD), ("assistant", ANSWER)]
    assert call.models == [(OPENAI, False)]


async def test_a_response_that_is_cut_is_charged_for_its_audio(service):
    service.replies(LONG, LONG)
    async with roomless_call(backup(LONG)) as call:
        await call.say(QUESTION, then=12)
        service.faults = Faults(fault="close-mid-answer", once=True, after_seconds=4.5)
        await call.say(QUESTION, then=12)
    whole, cut = (next(x for x in turn.steps if x.name == OPENAI) for turn in call.records)
    assert cut.is_estimate
    assert 0.3 < cut.cost / whole.cost < 1


async def quote(call: Call) -> str:
    """Give the price."""
    call.say("It costs 40 euros.")
    return "told"


async def test_a_tools_exact_words_go_to_the_voice_and_the_model_learns_them(service, configure):
    configure(tools=[f"{__name__}:quote"])
    service.replies(calls("quote"))
    async with roomless_call(backup()) as call:
        await call.say("How much is it?", then=6)
        await call.say(QUESTION, then=5)
    assert call.spoken == "It costs 40 euros."
    assert "It costs 40 euros." in service.last_prompt
