"""The rows of `benchmarks.voice` that take one call at a time."""

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import fmean

from agent.client.audio import SAMPLE_RATE
from agent.client.caller import BaseCaller
from agent.loadtest.questions import QUESTIONS, Clip, built_in
from agent.loadtest.spoken_turn import ask
from agent.loadtest.stand_ins import REPLIES, Service

from .voice_contenders import Contender
from .voice_table import Figure, Figures

MEAN_WAIT = Figure("Voice to voice, mean over the clips", "s", "≤ 0.5 ×")
BEST_WAIT = Figure("Voice to voice, where stock is at its best (en_intro)", "s", "≤ 0.7 ×")
HUNG = Figure("Added by a hung primary", "s", "≤ 0.5 s")
HUNG_WAIT = Figure("Voice to voice, with a hung primary", "s")
HUNG_SPEECH: dict[Service, Figure] = {
    "stt": Figure("Added by a hung recogniser", "s", "≤ 0.4 s"),
    "tts": Figure("Added by a hung voice", "s", "≤ 0.6 s"),
}
STOP = Figure("From the start of “stop” or “停” to silence", "s", "≤ 1 ×")

_LANGUAGES = {"en": "English", "zh": "Chinese"}
_SERVICES: dict[Service, str] = {"stt": "recogniser", "model": "model", "tts": "voice"}
_PAUSE = bytes(2 * int(1.3 * SAMPLE_RATE))
_CUTS = (0.4, 0.6, 0.5, 0.7)


async def wait_for_answer(caller: BaseCaller, clip: Clip) -> float:
    """The wait, or infinity if no answer came, so that a lost turn cannot improve a mean."""
    wait = (await ask(caller, clip)).wait
    return math.inf if wait is None else wait


async def latency(contender: Contender) -> Figures:
    waits = defaultdict[str, list[float]](list)
    made, wasted = Counter[Service](), Counter[Service]()
    async with contender.warm_call() as caller:
        for clip in map(built_in, QUESTIONS * contender.repeats):
            before = await contender.deployment.tally()
            waits[clip.name].append(await wait_for_answer(caller, clip))
            after = await contender.deployment.tally()
            made += (requests := Counter(after.requests) - Counter(before.requests))
            wasted += requests - _needed(clip, after.last_spoken[::-1][: requests["tts"]])
    figures: Figures = {MEAN_WAIT: fmean(itertools.chain(*waits.values()))}
    for code, language in _LANGUAGES.items():
        own = (fmean(each) for name, each in waits.items() if name.startswith(code))
        figures[Figure(f"… in {language}", "s")] = fmean(own)
    figures[BEST_WAIT] = fmean(waits.pop("en_intro"))
    figures |= {Figure(f"… {name}", "s"): fmean(each) for name, each in waits.items()}
    for service, name in _SERVICES.items():
        figure = Figure(f"Wasted {name} requests", "%", "" if service == "stt" else "< 30%")
        figures[figure] = 100 * wasted[service] / max(1, made[service])
    return figures


async def hung(contender: Contender) -> Figures:
    """The wait that a hang adds, and the whole wait, since a long usual wait can hide a hang."""
    usual, outage = await _waits_around_a_hang(contender, "model")
    return {HUNG: outage - usual, HUNG_WAIT: outage}


async def hung_speech(contender: Contender) -> Figures:
    figures: Figures = {}
    for service, figure in HUNG_SPEECH.items():
        usual, outage = await _waits_around_a_hang(contender, service)
        figures[figure] = outage - usual
    return figures


async def stop(contender: Contender) -> Figures:
    seconds = defaultdict[str, list[float]](list)
    async with contender.dial() as caller:
        # Stock ignores barge-in for its first 3 s of speech.
        await ask(caller, built_in("en_intro"))
        for code in [*_LANGUAGES] * contender.repeats:
            turn = await ask(caller, built_in(f"{code}_intro"), stop=built_in(f"{code}_stop"))
            seconds[code].append(math.nan if turn.stop is None else turn.stop)
    return {STOP: fmean(itertools.chain(*seconds.values()))} | {
        Figure(f"… “{word}”", "s"): fmean(seconds[code])
        for code, word in (("en", "stop"), ("zh", "停"))
    }


async def pause(contender: Contender) -> Figures:
    cuts = itertools.islice(itertools.cycle(_CUTS), 2 * contender.repeats)
    clips = [_paused(built_in(f"{code}_booking"), cut) for cut in cuts for code in _LANGUAGES]
    async with contender.warm_call() as caller:
        turns = [await ask(caller, clip) for clip in clips]
    label = f"Speaks into a 1.3 s pause in mid-sentence, of {len(turns)}"
    return {
        Figure(label, target="0"): sum(turn.talked_over for turn in turns),
        Figure("… and leaves the sentence unanswered"): sum(turn.wait is None for turn in turns),
    }


async def long_call(contender: Contender) -> Figures:
    """Each question is "stop", whose answer is short."""
    figures: Figures = {}
    clip, waits = built_in("en_stop"), []
    async with contender.dial() as caller:
        for turn in range(1, 201):
            waits.append(await wait_for_answer(caller, clip))
            if turn in (20, 100, 200):
                figures[Figure(f"Mean wait in the 20 turns to turn {turn}", "s")] = fmean(
                    waits[-20:]
                )
                figures[Figure(f"Worker memory at turn {turn}", "MB")] = (
                    contender.worker.megabytes()
                )
    return figures


async def _waits_around_a_hang(contender: Contender, service: Service) -> tuple[float, float]:
    """Mean waits before a hang and in its first turn. Later turns may skip the primary."""
    usual, outage = [], []
    for code in [*_LANGUAGES] * contender.repeats:
        clip = built_in(f"{code}_intro")
        async with contender.warm_call() as caller:
            usual.append(await wait_for_answer(caller, clip))
            await contender.deployment.make("hang", service)
            outage.append(await wait_for_answer(caller, clip))
            await contender.deployment.make("heal", service)
    return fmean(usual), fmean(outage)


def _needed(clip: Clip, spoken_last_first: list[str]) -> Counter[Service]:
    """The requests that one turn needed. Speech made before the reply last restarted was wasted."""
    opening = REPLIES[clip.language][:2]
    counted = enumerate(spoken_last_first, 1)
    clauses = next((count for count, text in counted if text.strip().startswith(opening)), 0)
    return Counter({"stt": 1, "model": 1, "tts": clauses})


def _paused(clip: Clip, share: float) -> Clip:
    cut = int(len(clip.samples) * share) // 2 * 2
    return replace(clip, samples=clip.samples[:cut] + _PAUSE + clip.samples[cut:])
