"""How a call feels, through real audio. The recogniser, model and voice are stand-ins."""

import asyncio
import time

import pytest

from agent.client.audio import trim_silence
from agent.text import phrases
from benchmarks.people.acoustics import Loudspeaker
from tests.support.audio import audible_seconds, clip, first_sound, pitch, seconds_of, silence
from tests.support.caller import call
from tests.support.stand_in import (
    DONE,
    HANG,
    RESET,
    delta,
    fails,
    hangs,
    hears,
    hums,
    says,
    streams,
    tone,
    words,
)

pytestmark = pytest.mark.slow

COUNT = " ".join(f"Number {number}." for number in range(1, 21))


def spoken(lab, model="voice"):
    stock = {text for phrase in phrases.PREPARED for text in phrase.values()}
    return [seen for seen in lab.asked(model) if seen.body["input"] not in stock]


def texts(requests):
    return [seen.body["input"] for seen in requests]


async def test_speech_begins_early_and_holds_only_words(worker, web, lab, configure):
    configure(model={"timeout": "5s"})
    worker()
    async with call(web(), "1") as caller:
        long = "欢迎来到博物馆，这里一共有三个常设展厅，"
        long += "一楼是青铜器和玉器，二楼是书画，三楼是临时展览。"
        lab.script("big", streams(*words(long[:8], 0.05), 2, *words(long[8:], 0.05), DONE))
        assert (await caller.type("你好")).reply == long
        assert texts(spoken(lab))[0] == "欢迎来到博物馆，"
        assert spoken(lab)[1].at - spoken(lab)[0].at > 1

        lab.seen.clear()
        rest = " See **the map** 🙂 at https://a.example/map."
        lab.script("big", streams(*words("Dr. Li is here."), 3, *words(rest), delta("stop")))
        assert (await caller.type("Who is here?")).reply == f"Dr. Li is here.{rest}"
        first, second = spoken(lab)
        assert texts([first, second]) == ["Dr. Li is here.", "See the map at a.example/map."]
        assert second.at - first.at > 1.5


async def test_a_pause_in_mid_sentence_is_not_spoken_over(worker, web, lab, configure):
    configure()
    worker()
    lab.script("big", says("Done."))
    opening, ending = (trim_silence(clip(name))[4800:-4800] for name in ("en_intro", "en_capital"))
    async with call(web(), "1") as caller:
        for first, second in [
            ("I would like a.", "Table by the window."),
            ("我的电话是138", "00138000"),
        ]:
            lab.script("ears", hears(first, second))
            speech = opening + silence(1.3) + ending
            exchange = await caller.say(speech)
            assert first_sound(exchange.audio) > seconds_of(speech)
            assert (exchange.reply, lab.asked("big")[-1].texts[-1]) == (
                "Done.",
                f"{first} {second}",
            )


async def test_okay_is_ignored_and_stop_is_obeyed(worker, web, lab, configure):
    configure(model={"timeout": "50s"})
    worker()
    lab.script("big", streams(*words(COUNT), HANG), says("Stopped."))
    lab.script("voice", hums(0.1))
    lab.script("ears", hears("Okay.", "嗯，好的。", "Uh huh.", "停"))
    async with call(web(), "1") as caller:
        await caller.room.local_participant.send_text("Count to twenty.", topic="lk.chat")
        await caller.until(lambda: audible_seconds(caller.exchange.audio) > 1.3, "the count")
        for name in ("en_okay", "zh_okay", "en_okay"):
            caller.play(speech := clip(name))
            past = len(speech) + len(silence(1))
            await caller.until(
                lambda past=past: audible_seconds(caller.exchange.audio[past:]) > 0.5, "more"
            )
        assert len(lab.asked("big")) == 1
        caller.play(clip("zh_stop"))
        await caller.until(lambda: "Stopped." in caller.exchange.reply, "the new answer")
    _, _, remembered, last = lab.asked("big")[-1].texts
    assert (last, lab.asked("big")[0].open) == ("停", False)
    assert COUNT.startswith(remembered)
    assert "Number 3." in remembered
    assert "Number 15." not in remembered


async def test_an_echo_is_ignored_and_a_correction_is_heard(worker, web, lab, configure):
    configure()
    worker()
    voice = b"".join(clip(name) for name in ("en_booking", "zh_weather", "zh_booking", "en_intro"))
    lab.script("voice", streams(voice, content_type="audio/pcm"))
    lab.script("big", says("I can book two tickets."))
    lab.script("ears", hears("Misheard."))
    async with call(web(), "1") as caller:
        caller.surroundings = Loudspeaker(decibels=-9, delay=0.3)
        await caller.room.local_participant.send_text("Book for me.", topic="lk.chat")
        await caller.until(lambda: audible_seconds(caller.exchange.audio) > 4, "the reply")
        assert len(lab.asked("big")) == 1
        lab.script("ears", hears("Don't book two tickets."))
        caller.play(clip("en_stop"))
        await caller.until(lambda: len(lab.asked("big")) > 1, "the correction")
    assert lab.asked("big")[-1].texts[-1] == "Don't book two tickets."


async def test_a_turn_that_goes_on_after_its_answer_began_is_one_turn(worker, web, lab, configure):
    configure()
    worker()
    lab.script("big", streams(*words("Sure, "), HANG), says("It is booked."))
    lab.script("ears", hears("Can you book a table?", "For three people."))
    url = web()
    async with call(url, "1") as caller:
        caller.play(clip("en_capital"))
        await caller.until(lambda: caller.exchange.sounds, "the answer to begin")
        caller.play(clip("en_stop"))
        await caller.until(lambda: "It is booked." in caller.exchange.reply, "the whole answer")
        await caller.answer()
    async with call(url, "1", caller.session) as again:  # which reads the stored conversation
        await again.type("Thanks")
    history = ["Can you book a table? For three people.", "It is booked.", "Thanks"]
    assert lab.asked("big")[-1].texts[1:] == history


async def test_five_interruptions_before_any_audio_make_nobody_ill(worker, web, lab, configure):
    configure(model={"hedge-after": "auto"})
    agent = worker()
    lab.script("big", *[hangs] * 5, says("Here."))
    async with call(web(), "1") as caller:
        for asked in range(1, 6):
            await caller.room.local_participant.send_text("Hello?", topic="lk.chat")
            await caller.until(lambda asked=asked: len(lab.asked("big")) == asked, "a request")
        assert (await caller.type("Hello?")).model == "lab:big"
    assert " is ill" not in agent.log


async def test_ears_and_voice_fail_over_and_the_apology_needs_neither(worker, web, lab, configure):
    configure(
        stt=["lab:deaf", "lab:ears"],
        tts=["lab:dying", {"model": "lab:voice", "sample-rate": 16000}],
        vocabulary=["Paris", "青铜器"],
        model={"max-attempts": 1},
    )
    agent = worker()
    lab.script("deaf", hangs)
    lab.script("dying", streams(tone(0.3), 0.1, RESET, content_type="audio/pcm"))
    lab.script("voice", hums(0.05, rate=16_000))
    lab.script("big", says("It is Paris, of course."))
    url = web()
    async with call(url, "1") as caller:
        await caller.until(lambda: len(lab.asked("voice")) == 4, "the stock phrases")
        exchange = await caller.say(clip("en_capital"))
        assert exchange.reply == "It is Paris, of course."
        assert texts(spoken(lab)) == ["It is Paris,", "of course."]
        assert pitch(trim_silence(exchange.audio)[-20_000:]) == pytest.approx(440, abs=10)
        deaf, backup = lab.asked("deaf")[0], lab.asked("ears")[0]
        assert deaf.body["file"] == backup.body["file"]
        assert backup.body["prompt"] == "Paris, 青铜器"
        await caller.say(clip("en_capital"))
        assert "skipping lab:deaf" in agent.log

    for model in ("big", "small", "deaf", "ears", "dying", "voice"):
        lab.script(model, fails(503))
    async with call(url, "1") as caller:
        apology, unheard = await caller.type("你好"), await caller.say(clip("zh_intro"))
    assert (apology.reply, unheard.reply) == (phrases.APOLOGY["zh"], phrases.NOT_HEARD["zh"])
    assert min(audible_seconds(apology.audio), audible_seconds(unheard.audio)) > 0.5


async def test_a_slow_answer_gets_one_filler_and_silence_a_clean_end(worker, web, lab, configure):
    configure(**{"check-in-after": "2s"})
    agent = worker()
    lab.script("big", says("九点开门。", after=6), says("不客气。"))
    async with call(web(), "1") as caller:
        assert (await caller.type("几点开门？")).reply == f"{phrases.FILLER['zh']} 九点开门。"
        exchange = await caller.type("谢谢")
        assert lab.asked("big")[-1].texts[1:] == ["几点开门？", "九点开门。", "谢谢"]
        deadline = time.monotonic() + 30
        while caller.room.isconnected() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        assert not caller.room.isconnected(), exchange
    assert exchange.reply == f"不客气。 {phrases.CHECK_IN['zh']} {phrases.GOODBYE['zh']}"
    assert "Traceback" not in agent.log


async def test_a_handover_and_a_filter_in_the_room(worker, web, lab, configure):
    # A retry could join the race, and take the reply that is scripted for the next turn.
    configure(model={"hedge-after": "auto", "max-attempts": 1})
    worker()
    broken = streams(*words("It opens at nine. It closes"), 0.1, RESET)
    lab.script("big", broken, fails(400, "content_filter"), says("Hello."))
    lab.script("small", says("It closes at five."))
    async with call(web(), "1") as caller:
        exchange = await caller.type("When?")
        assert (exchange.reply, exchange.model) == (
            "It opens at nine. It closes at five.",
            "lab:small",
        )
        assert "policy" in (await caller.type("Forbidden")).reply
        await caller.type("Hi")
    assert lab.asked("big")[-1].texts[1:] == ["When?", exchange.reply, "Hi"]
