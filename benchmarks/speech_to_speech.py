"""Times real calls to a speech-to-speech stand-in, from nevermute and from a stock LiveKit agent.

Run `python -m benchmarks.speech_to_speech` with nothing else running. The LiveKit server, the
workers and the audio are real. The model is a stand-in whose first sound comes after 0.3 s.

`stock` ends a turn after 500 ms of silence, the API's documented default. `stock-200ms` waits
200 ms, as recorded sessions of the real service do, and has only the healthy row.
"""

import argparse
import asyncio
import itertools
import math
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from agent.client.audio import SAMPLE_RATE
from agent.client.caller import BaseCaller, Exchange
from agent.launcher.ports import LOOPBACK, free_port
from agent.launcher.processes import python_module
from agent.loadtest.deployment import Deployment, open_deployment
from agent.loadtest.questions import QUESTIONS, built_in
from agent.loadtest.spoken_turn import ask
from agent.loadtest.stand_ins import REALTIME_HERTZ, REPLIES, VOICE_HERTZ, Faults

from .voice_contenders import OURS, STOCK, Contender, newest_child
from .voice_table import Figure, Figures, recorded, table

SILENCE_MS = {STOCK: 500, "stock-200ms": 200}
CONTENDERS = (OURS, *SILENCE_MS)
BEFORE_THE_ANSWER = {
    "hang": ("a hang", Faults(fault="hang")),
    "fail": ("a failed response", Faults(fault="fail")),
    "silent": ("a response with no audio", Faults(fault="silent")),
    "close": ("a close", Faults(fault="close")),
    "outage": ("a close, with new sessions refused", Faults(fault="close", refusal=503)),
    "expire": ("a session that expires early", Faults(fault="expire")),
}
IN_MID_ANSWER = {
    "stall": ("a stall", Faults(fault="stall")),
    "close-mid-answer": ("a close", Faults(fault="close-mid-answer")),
}
ROWS = ("healthy", *BEFORE_THE_ANSWER, *IN_MID_ANSWER)

_PROJECT = {"speech-to-speech": "primary:stand-in-realtime"}
_HEALTHY_TURNS = 4
_PATIENCE = 10


class Wait(Figure):
    def written(self, value: float | None) -> str:
        return "no answer" if value == math.inf else super().written(value)


class Gap(Figure):
    def written(self, value: float | None) -> str:
        return "never resumes" if value == math.inf else super().written(value)


@dataclass
class Turn:
    wait: float
    """Infinite if no answer came, so that a lost turn cannot improve a mean."""
    talked_over: bool
    exchange: Exchange

    @property
    def by_the_model(self) -> bool:
        """Whether the sound was mostly the speech-to-speech model's tone, not the voice's."""
        audio = bytes(self.exchange.audio).ljust(2 * SAMPLE_RATE, b"\0")
        samples = np.frombuffer(audio, "<i2")
        power = np.abs(np.fft.rfft(samples)) ** 2
        hertz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
        model, voice = (power[abs(hertz - f) < 50].sum() for f in (REALTIME_HERTZ, VOICE_HERTZ))
        return bool(self.exchange.sounds and model > voice)

    @property
    def finished(self) -> bool:
        captions = "".join(piece for _, piece in self.exchange.captions)
        return captions.rstrip().endswith(REPLIES["en"].split()[-1])

    @property
    def longest_gap(self) -> float:
        pairs = itertools.pairwise(self.exchange.sounds)
        gaps = (after.start - before.end for before, after in pairs)
        return max(gaps, default=0) if self.finished else math.inf

    @property
    def seconds_of_sound(self) -> float:
        return sum(sound.end - sound.start for sound in self.exchange.sounds)


async def take_turn(caller: BaseCaller, clip: str) -> Turn:
    result = await ask(caller, built_in(clip), _PATIENCE)
    return Turn(
        math.inf if result.wait is None else result.wait, result.talked_over, caller.exchange
    )


async def healthy(contender: Contender) -> Figures:
    async with _settled_call(contender) as caller:
        clips = QUESTIONS * contender.repeats
        turns = [(clip, await take_turn(caller, clip)) for clip in clips]
    mean = Wait("Voice to voice, mean over the clips", "s", "≤ 1 ×")
    figures: Figures = {mean: fmean(turn.wait for _, turn in turns)}
    for name in QUESTIONS:
        figures[Wait(f"… {name}", "s")] = fmean(turn.wait for clip, turn in turns if clip == name)
    by_the_model = Figure("Turns that the speech-to-speech model answered", "%", "100%")
    figures[by_the_model] = 100 * fmean(turn.by_the_model for _, turn in turns)
    talked_over = Figure("Turns in which it spoke before the question ended", "%")
    figures[talked_over] = 100 * fmean(turn.talked_over for _, turn in turns)
    return figures


async def before_the_answer(contender: Contender, name: str, faults: Faults) -> Figures:
    pairs = [await _turns_around(faults, contender) for _ in range(contender.repeats)]
    added = fmean(faulty.wait - usual.wait for usual, faulty in pairs)
    return {Wait(f"Added by {name}", "s", "≤ 0.7 s"): added}


async def in_mid_answer(contender: Contender, name: str, faults: Faults) -> Figures:
    pairs = [await _turns_around(faults, contender) for _ in range(contender.repeats)]
    gap = fmean(faulty.longest_gap for _, faulty in pairs)
    finished = fmean(faulty.finished for _, faulty in pairs)
    sound = fmean(faulty.seconds_of_sound / usual.seconds_of_sound for usual, faulty in pairs)
    return {
        Gap(f"Longest gap after {name} in mid-answer", "s", "≤ 0.7 s"): gap,
        Figure(f"… replies finished after {name}", "%", "100%"): 100 * finished,
        Figure(f"… sound heard after {name}, of a healthy reply's", "%"): 100 * sound,
    }


async def _turns_around(faults: Faults, contender: Contender) -> tuple[Turn, Turn]:
    """The same question, just before a fault and in its first turn."""
    async with _settled_call(contender) as caller:
        usual = await take_turn(caller, "en_intro")
        if not usual.by_the_model or usual.wait == math.inf:
            raise RuntimeError("the speech-to-speech model did not answer the turn before a fault")
        await contender.deployment.set_faults(faults)
        faulty = await take_turn(caller, "en_intro")
        await contender.deployment.set_faults(Faults())
    return usual, faulty


@asynccontextmanager
async def _settled_call(contender: Contender) -> AsyncIterator[BaseCaller]:
    """A call after several short, healthy turns."""
    await contender.settle()
    async with contender.dial() as caller:
        for _ in range(_HEALTHY_TURNS):
            await take_turn(caller, "en_stop")
        yield caller


def _worker(name: str, deployment: Deployment) -> AbstractContextManager[None]:
    if name == OURS:
        return deployment.worker()
    port, url = free_port(), f"{deployment.stand_in_url}/primary/v1/realtime"
    command = python_module("benchmarks.voice_stock", port, url, SILENCE_MS[name])
    env = {"PYTHONPATH": str(Path(__file__).parents[1]), "ORT_DISABLE_TELEMETRY": "1"}
    return deployment.running(f"the {name} worker", command, f"http://{LOOPBACK}:{port}", env)


async def measure(contender: Contender, row: str) -> Figures:
    if row in BEFORE_THE_ANSWER:
        return await before_the_answer(contender, *BEFORE_THE_ANSWER[row])
    if row in IN_MID_ANSWER:
        return await in_mid_answer(contender, *IN_MID_ANSWER[row])
    return await healthy(contender)


async def compare(options: argparse.Namespace, scores: dict[str, Figures]) -> None:
    chosen = [row for row in ROWS if row in (options.only or ROWS)]
    with open_deployment(project=_PROJECT) as deployment, deployment.livekit_server():
        for name in dict.fromkeys(options.contender or CONTENDERS):
            if rows := [row for row in chosen if name in (OURS, STOCK) or row == "healthy"]:
                with _worker(name, deployment):
                    contender = Contender(name, deployment, newest_child(), options.repeats)
                    figures = scores.setdefault(name, {})
                    for row in rows:
                        figures |= await recorded(f"{name}, {row}", measure(contender, row))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=ROWS, help="a row; may be repeated")
    parser.add_argument("--contender", action="append", choices=CONTENDERS, help="likewise")
    parser.add_argument("--repeats", type=int, choices=range(1, 21), default=1, metavar="N")
    scores: dict[str, Figures] = {}
    try:
        asyncio.run(compare(parser.parse_args(), scores))
    finally:
        print(table(scores))


if __name__ == "__main__":
    main()
