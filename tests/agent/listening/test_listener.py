"""Turn-taking in virtual time, with no room. The transcripts are model-written."""

import asyncio
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from looptime import new_event_loop

from agent.call.livekit_compat import load_silero
from agent.listening import events
from tests.support.fakes import now
from tests.support.listening import Room, Scripted, buzz, mixed, quiet, scaled, speech

pytestmark = pytest.mark.looptime

WHOLE, UNSURE, CUT_OFF = "What time is it in London?", "Je voudrais un café.", "I would like a."
BARELY_WHOLE, LIKELY_WHOLE = "Is there a pool?", "Is there a pool at the hotel?"


def steady(seconds, decibels):
    """A crowd, to a detector that takes any sound for a voice."""
    noise = np.random.default_rng(1).normal(0, 2300, int(seconds * 16_000))
    return scaled(noise.astype(np.int16).tobytes(), decibels)


async def wait_after(room, text):
    ended = await room.say(buzz(1.5), text, then=8)
    return room.time_of(events.FinishedTurn) - ended


async def replying(**settings):
    """A room in which the agent is 1.5 s into a long reply."""
    room = Room(**settings)
    room.reply = quiet(9)
    await room.say(buzz(1.5), WHOLE, then=2.3)
    room.log.clear()
    return room


@pytest.mark.parametrize(
    ("patience", "waits"),
    [("quick", (0.3, 0.9, 1.1)), ("normal", (0.44, 1.3, 1.6)), ("patient", (1, 2.5, 3))],
)
async def test_the_wait_follows_the_words_and_the_projects_patience(patience, waits):
    found = [await wait_after(Room(patience=patience), text) for text in (WHOLE, UNSURE, CUT_OFF)]
    assert found == pytest.approx(waits, abs=0.08)


async def test_a_reply_is_prepared_once_before_the_turn_ends():
    await (room := Room()).say(buzz(1.5), WHOLE, then=1)
    assert [type(event) for _, event in room.log] == [
        *(events.Pause, events.Caption, events.LikelyTurn, events.FinishedTurn, events.Resume)
    ]
    assert room.all(events.LikelyTurn)[0].ended_at == room.all(events.FinishedTurn)[0].ended_at


@pytest.mark.parametrize(
    ("opening", "pause", "later"), [(CUT_OFF, 1.4, UNSURE), (BARELY_WHOLE, 1.1, LIKELY_WHOLE)]
)
async def test_a_hesitation_is_waited_out_and_teaches_the_visitors_pace(opening, pause, later):
    usual = await wait_after(room := Room(), later)
    await room.say(buzz(1), opening, then=pause)
    await room.say(buzz(1), "Room for tonight.", then=6)
    assert room.turns[1:] == [f"{opening} Room for tonight."]
    assert await wait_after(room, later) > usual + 0.2
    for _ in range(4):
        await wait_after(room, WHOLE)
    assert await wait_after(room, later) == pytest.approx(usual, abs=0.04)


async def test_a_pause_in_mid_sentence_does_not_slow_later_whole_turns():
    usual = await wait_after(room := Room(), LIKELY_WHOLE)
    await room.say(buzz(1), CUT_OFF, then=1.4)
    await room.say(buzz(1), "Room for tonight.", then=6)
    assert await wait_after(room, LIKELY_WHOLE) == pytest.approx(usual, abs=0.04)


@pytest.mark.parametrize(("opening", "slows"), [(CUT_OFF, False), (BARELY_WHOLE, True)])
async def test_only_a_pause_that_sounded_like_an_end_slows_its_own_turn(opening, slows):
    waits = []
    for pause in (0.5, 1.1):
        await (room := Room()).say(buzz(1), opening, then=pause)
        waits.append(await wait_after(room, LIKELY_WHOLE))
        assert len(room.turns) == 1
    assert (waits[1] > waits[0] + 0.1) is slows


async def test_a_short_answer_to_a_question_is_answered_sooner():
    waits = []
    for agent_says in ("That is all.", "What is your name?"):
        room = Room()
        room.reply_text = agent_says
        await wait_after(room, WHOLE)
        waits.append(await wait_after(room, "Zhuangzi."))
    assert waits[1] < waits[0] - 0.3


@pytest.mark.parametrize(("gap", "continues"), [(0.5, True), (1.4, True), (2.2, False)])
async def test_speech_just_as_the_answer_starts_continues_the_turn(gap, continues):
    await (room := Room()).say(buzz(1.5), WHOLE, then=gap)
    await room.say(buzz(1), "And in Paris?", then=3)
    assert room.all(events.Interruption) == [events.Interruption(continues)]
    assert room.turns == [WHOLE, f"{WHOLE} And in Paris?" if continues else "And in Paris?"]


async def test_a_turn_whose_tool_has_run_is_not_taken_back():
    await (room := Room()).say(buzz(1.5), WHOLE, then=0.6)
    room.listener.keep_turn()
    await room.say(buzz(1), "And in Paris?", then=3)
    assert room.turns == [WHOLE, "And in Paris?"]


@pytest.mark.parametrize(("text", "seconds"), [(WHOLE, 1.1), (UNSURE, 1.6)])
async def test_tools_wait_less_after_a_sure_end(text, seconds):
    ended = await (room := Room()).say(buzz(1.5), text, then=0.1)
    while not room.turns:
        await room.wait(0.032)
    silence = asyncio.create_task(room.wait(2))
    await room.listener.until_tools_may_run()
    assert now() - ended == pytest.approx(seconds, abs=0.1)
    await silence


async def test_no_tool_runs_while_the_visitor_goes_on():
    await (room := Room()).say(buzz(1.5), WHOLE, then=0.9)
    gate = asyncio.create_task(room.listener.until_tools_may_run())
    await room.say(buzz(2), "No, in Paris.", then=0.55)
    assert room.all(events.Interruption)
    assert not gate.done()
    gate.cancel()


@pytest.mark.parametrize(
    ("text", "stops"),
    [
        *((text, False) for text in ("Okay.", "嗯，好的。", "That makes sense.", "沒錯")),
        *((text, False) for text in ("好的好的好的好的", "懂了", "", "(coughs)")),
        *(
            (text, True)
            for text in ("Huh?", "啊？", "是谁啊", "好贵啊", "哦对了", "嗯，不好", "你好")
        ),
        *((text, True) for text in ("Stop.", "停", "Okay, but which gate?", "Here you are.")),
    ],
)
async def test_a_voice_pauses_the_reply_and_its_words_decide(text, stops):
    room, began = await replying(), now()
    await room.say(buzz(1), text, then=2)
    assert room.log[0] == (pytest.approx(began + 0.25, abs=0.12), events.Pause())
    assert (bool(room.all(events.Interruption)), room.turns) == (stops, [text] * stops)
    assert not room.is_paused


async def test_an_acknowledgement_with_a_pause_in_it_does_not_stop_the_reply():
    await (room := await replying()).say(buzz(0.5), "Oh, that's", then=0.3)
    await room.say(buzz(0.3), "Oh, that's great.", then=1)
    assert (room.is_paused, room.all(events.Interruption)) == (False, [])


@pytest.mark.parametrize(("said", "after"), [("Shall I? It is free.", 1.5), ("Say okay.", 2.5)])
async def test_okay_answers_a_reply_that_is_nearly_over(said, after):
    room = Room()
    room.reply_text = said
    room.start_reply()
    await room.wait(after)
    await room.say(buzz(0.4), "Okay.", then=2)
    assert room.turns == ["Okay."]


async def test_a_far_quieter_voice_neither_pauses_a_reply_nor_becomes_a_turn():
    room = await replying()
    for _ in range(3):  # the last comes after the reply
        await room.say(buzz(1.5, -20), "Someone else.", then=3)
    assert (room.log, len(room.recogniser.requests)) == ([], 1)


@pytest.mark.parametrize("seconds", [0.032, 0.1])
async def test_one_loud_noise_is_not_taken_for_the_visitors_level(seconds):
    await (room := Room()).say(buzz(seconds, 10), "", then=1)
    await room.say(buzz(1.5, -20), WHOLE, then=2)
    assert room.turns == [WHOLE]


async def test_a_visitor_who_has_stepped_back_is_heard_when_they_try_again():
    await wait_after(room := Room(), WHOLE)
    for text in ("First try.", "Second try.", "From then on."):
        await room.say(buzz(1.5, -20), text, then=6)
    assert room.turns == [WHOLE, "Second try.", "From then on."]


@pytest.mark.parametrize("is_telephone", [True, False])
async def test_on_a_telephone_soft_low_sounds_do_not_end_a_turn(is_telephone):
    def vowels(hertz, decibels):
        angles = 2 * np.pi * hertz * np.arange(32_000) / 16_000
        return scaled((9000 * np.sin(angles)).astype(np.int16).tobytes(), decibels)

    room = Room(is_telephone=is_telephone)
    ended = await room.say(quiet(1) + vowels(900, 0) + vowels(350, -19), WHOLE, then=3)
    assert (room.time_of(events.FinishedTurn) > ended) == is_telephone


@pytest.mark.parametrize("crowd_before", [0, 2, 15])
async def test_a_turn_ends_in_a_crowd(crowd_before):
    room = Room()
    await room.say(quiet(1) + steady(crowd_before, -15), "")
    ended = await room.say(mixed(buzz(2), steady(2, -15)), WHOLE)
    await room.say(steady(20, -15))
    assert room.turns == [WHOLE]
    assert room.time_of(events.FinishedTurn) - ended < 2.5


async def test_fluent_speech_after_a_loud_start_is_not_taken_for_a_crowd():
    voice = quiet(1) + steady(0.3, 6) + (steady(0.25, -14) + steady(0.15, -6)) * 8
    ended = await (room := Room()).say(voice, WHOLE, then=2)
    assert room.turns == [WHOLE]
    assert room.time_of(events.FinishedTurn) - ended > 0.4


async def test_a_voice_at_one_steady_level_is_heard_to_its_end():
    await (room := Room()).say(steady(6, 0), WHOLE, then=2)
    assert (room.turns, len(room.recogniser.requests)) == ([WHOLE], 1)
    assert len(room.recogniser.requests[0]) >= len(quiet(6))


async def test_a_turn_with_no_end_is_answered_and_the_answer_is_heard():
    await (room := Room()).say((buzz(2.7) + quiet(0.3)) * 11, "And so on.")
    assert room.turns == ["And so on."]
    assert room.time_of(events.FinishedTurn) == pytest.approx(30.1, abs=0.2)
    assert (room.is_paused, room.all(events.Interruption)) == (False, [])
    await room.say(buzz(2), "And more.", then=2)
    assert room.turns == ["And so on.", "And more."]


async def test_no_tool_runs_on_a_turn_that_reached_its_longest_length():
    await (room := Room()).say((buzz(2.7) + quiet(0.3)) * 10 + buzz(0.5), "And so on.")
    gate = asyncio.create_task(room.listener.until_tools_may_run())
    await room.say(buzz(2), "But not today.", then=0.55)
    assert (room.all(events.Interruption), gate.done()) == ([events.Interruption()], False)
    gate.cancel()


async def test_typed_text_is_answered_while_someone_talks():
    await (room := Room()).say(buzz(1), "Chatter.")
    room.listener.protect_reply()
    room.start_reply(after=0.3)
    await asyncio.wait_for(room.listener.until_tools_may_run(), 0.01)
    for _ in range(2):
        await room.say(buzz(0.8), then=0.6)
    assert (room.is_paused, room.turns, room.all(events.Interruption)) == (False, [], [])


@pytest.mark.parametrize("after", [0, 1])
async def test_in_a_quiet_room_the_answer_to_typed_text_can_be_interrupted(after):
    (room := Room()).listener.protect_reply()
    room.start_reply(after=0.3)
    await room.wait(after)
    await room.say(buzz(0.5), "Stop.", then=0.6)
    assert room.all(events.Interruption)
    await room.wait(2)
    assert room.turns == ["Stop."]


async def test_push_to_talk_hears_only_while_the_button_is_down():
    room = Room(turn_taking="manual")
    room.start_reply()
    await room.say(buzz(1), "Not for the agent.", then=1)
    assert room.log == []
    room.listener.note_button(is_down=True)
    await room.say(buzz(1) + quiet(3) + buzz(1), CUT_OFF)
    assert (room.is_paused, room.turns) == (True, [])
    assert room.all(events.Caption) == [events.Caption(CUT_OFF)]
    room.listener.note_button(is_down=False)
    await room.say(buzz(0.45), WHOLE)
    assert (room.turns, len(room.recogniser.requests)) == ([WHOLE], 3)
    assert room.all(events.Interruption) == [events.Interruption()]
    await room.wait(0.35)
    await asyncio.wait_for(room.listener.until_tools_may_run(), 0.01)


async def test_a_stray_tap_on_the_button_does_not_lose_the_reply():
    (room := Room(turn_taking="manual")).start_reply()
    for is_down in (True, False):
        room.listener.note_button(is_down=is_down)
        await room.wait(0.1)
    await room.wait(1)
    assert (room.is_paused, room.all(events.Interruption)) == (False, [])


async def test_a_button_that_is_held_past_the_longest_turn_loses_no_words():
    (room := Room(turn_taking="manual")).listener.note_button(is_down=True)
    await room.say(buzz(33), "And so on.")
    room.listener.note_button(is_down=False)
    await room.say(b"", "And more.", then=3)
    assert room.turns == ["And so on.", "And more."]


async def test_a_streaming_recognisers_words_are_captioned_while_the_visitor_speaks():
    class Streaming(Scripted):
        streams = True

        async def transcribe(self, utterance):
            async for _ in utterance.chunks():
                utterance.partial_text = "What time" if utterance.seconds < 1 else "What time is"
            return WHOLE

    await (room := Room(recogniser=Streaming())).say(buzz(1.5))
    assert [each.text for each in room.all(events.Caption)] == ["What time", "What time is"]


async def test_a_caption_is_withdrawn_if_its_words_come_to_nothing():
    await (room := Room()).say(buzz(0.5), "Hello", then=0.3)
    await room.say(buzz(0.5), "", then=2)
    assert ([each.text for each in room.all(events.Caption)], room.turns) == (["Hello", ""], [])


async def test_a_long_transcript_of_a_short_noise_is_no_turn():
    await (room := Room()).say(buzz(0.2), "また次の動画でお会いしましょう", then=3)
    assert (room.turns, room.all(events.Caption), room.is_paused) == ([], [], False)


async def test_a_microphone_that_stops_sending_ends_the_turn():
    await (room := Room()).say(buzz(1.5), WHOLE)
    with suppress(TimeoutError):
        await asyncio.wait_for(room.listener.fill_gaps(), 3)
    await room.wait(0.1)
    assert room.turns == [WHOLE]


@pytest.mark.parametrize(
    "broken",
    [
        "agent.speech_services.recognition.Recognition.transcript",
        "agent.listening.listener.Transcription",
        "agent.listening.segment.cleaned",
        "agent.listening.end_of_turn.intonation",
    ],
)
async def test_a_fault_costs_one_turn_aloud_and_in_the_log(broken, monkeypatch, caplog):
    room = Room()
    with monkeypatch.context() as patch:
        patch.setattr(broken, lambda *_, **__: 1 / 0)
        await room.say(buzz(1.5), "Lost.", then=2)
    await room.say(buzz(1.5), WHOLE, then=2)
    assert (len(room.all(events.NotUnderstood)), room.turns) == (1, [WHOLE])
    assert caplog.text.count("ZeroDivisionError") == 1


async def test_silero_takes_speech_and_not_noise_and_is_shown_two_seconds_of_silence():
    silero, shown = load_silero(), []
    room = Room(lambda samples: shown.append(1) or silero(samples))
    await room.wait(5)
    assert len(shown) == 62
    await room.say(steady(2, -10), "Noise.", then=10)
    await room.say(speech("en_capital"), WHOLE, then=2)
    assert room.turns == [WHOLE]


SOUNDS = st.tuples(
    st.sampled_from([0.05, 0.2, 1]),
    st.sampled_from([0, -20]),
    st.sampled_from(["", "Okay.", WHOLE, CUT_OFF, None]),
    st.sampled_from([0, 0.2, 0.6, 1.5]),
)


@settings(max_examples=40)
@given(st.lists(SOUNDS | st.sampled_from(["type", "down", "up"]), max_size=8), st.booleans())
def test_whatever_happens_the_listener_comes_to_rest(steps, is_manual):
    async def play():
        room = Room(turn_taking="manual" if is_manual else "auto")
        room.reply = quiet(1)
        for step in [*steps, "up"]:
            if step == "type":
                room.listener.protect_reply()
                room.start_reply()
            elif isinstance(step, str):
                room.listener.note_button(is_down=step == "down")
            else:
                seconds, decibels, room.recogniser.text, then = step
                await room.say(buzz(seconds, decibels), then=then)
        await room.wait(7)
        switches = [type(each) for each in room.all(events.Pause | events.Resume)]
        assert switches == [events.Pause, events.Resume] * (len(switches) // 2)
        assert room.listener.is_idle
        assert all(room.turns)

    with asyncio.Runner(loop_factory=lambda: new_event_loop(noop_cycles=1)) as runner:
        runner.run(play())


@pytest.mark.parametrize(
    ("seconds", "text", "times"), [(2, "", 2), (0.5, "", 0), (2, "[cough]", 0)]
)
async def test_speech_with_an_empty_transcript_is_asked_for_once_between_turns(
    seconds, text, times
):
    room = Room()
    for _ in range(2):
        await room.say(buzz(seconds), text, then=2)
        await room.say(buzz(seconds), text, then=2)
        await room.say(buzz(2), WHOLE, then=8)
    assert len(room.all(events.NotUnderstood)) == times


async def asked(question, seconds=1, then=3):
    room = Room()
    room.reply, room.reply_text = quiet(seconds), question
    room.start_reply()
    await room.wait(then)
    room.reply, room.reply_text = quiet(1), "Thank you."
    return room


@pytest.mark.parametrize("question", ["Please spell your surname.", "What is your name?"])
async def test_the_question_counts_however_late_the_answer_comes(question):
    assert await wait_after(await asked(question, then=20), "M-E-L-V-I-N") < 1


@pytest.mark.parametrize(
    ("question", "groups"),
    [
        ("How do you spell that?", ["It's K O W.", "A L.", "S K I."]),
        ("And your name?", ["J-O-H-N", "S-T-O-N"]),
        ("What is your card number?", ["4111.", "1111.", "1111.", "1111."]),
        ("How would you like to pay?", ["By card, it's 4111.", "1111.", "1111.", "1111."]),
        ("That is all.", ["4111.", "1111.", "1111.", "1111."]),
        ("What is your number?", ["020.", "7946.", "0958."]),
        ("请留一下手机号。", ["幺三八。", "零零幺三。", "八零零零。"]),
        ("When were you born?", ["May second.", "Nineteen sixty five."]),
    ],
)
async def test_dictation_in_groups_is_one_turn(question, groups):
    room = await asked(question)
    for group in groups:
        await room.say(buzz(1), group, then=0.9)
    await room.wait(2)
    assert room.turns == [" ".join(groups)]


async def test_pauses_in_dictation_do_not_slow_later_turns():
    room, text = await asked("What is your phone number?"), UNSURE
    await room.say(buzz(1), "415 555.", then=1.3)
    await room.say(buzz(1), "0142.", then=4)
    assert await wait_after(room, text) == pytest.approx(await wait_after(Room(), text), abs=0.04)


@pytest.mark.parametrize(
    ("reply", "answer", "is_kept"),
    [
        ("Shall I book it? It is free to cancel. We keep the table for a full hour.", "Yes.", True),
        ("要帮您预订吗？可以免费取消。我们会为您保留座位一个小时。", "好的。", True),
        ("I have booked it. It is free to cancel. We keep the table for an hour.", "Yes.", False),
        ("Shall I book it? It is free to cancel. And shall I charge your card?", "Yes.", False),
    ],
)
async def test_a_yes_to_a_question_in_mid_reply_is_answered_after_it(reply, answer, is_kept):
    room = await asked(reply, seconds=6, then=1.8)
    await room.say(buzz(0.4), answer, then=3)
    assert (room.turns, room.is_paused) == ([], False)
    await room.wait(4)
    assert (room.turns, room.all(events.Interruption)) == ([answer] * is_kept, [])


async def test_a_yes_in_mid_reply_is_joined_to_the_words_that_stop_the_reply():
    room = await asked("Shall I book it? " + "It is free to cancel. " * 5, seconds=9, then=1.5)
    await room.say(buzz(0.4), "Yes.", then=1.5)
    await room.say(buzz(1), "For two people, please.", then=2.5)
    assert room.turns == ["Yes. For two people, please."]
