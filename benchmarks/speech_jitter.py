"""What jitter and a hang cost a chain of recognisers or voices. A seeded simulation.

Run `python -m benchmarks.speech_jitter`. The chains and the speaker are the real ones. The services
are stand-ins with log-normal delays, and the clock is virtual, so the machine does not matter.
"""

import argparse
import asyncio
import logging
import math
import random
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from statistics import fmean
from typing import cast

import looptime
from livekit import rtc

from agent.loadtest.stand_ins.replies import tone_for
from agent.speaking.phrase_cache import PhraseCache
from agent.speaking.speaker import Speaker
from agent.speech_services.chain import SAMPLE_RATE, Chain, Link
from agent.speech_services.interfaces import (
    INPUT_SAMPLE_RATE,
    Recogniser,
    Synthesizer,
    Utterance,
    frame_of,
)
from agent.speech_services.recognition import Recognition
from agent.speech_services.synthesis import audio_of
from agent.storage.timeline import Timeline
from model_layer import Fault
from model_layer.failover import now

CLAUSES = (
    "Of course. ",
    "The museum opens at nine. ",
    "It closes at five, except on Fridays. ",
    "Would you like a ticket? ",
    "Yes. ",
    "The bronze gallery is on the second floor, next to the café. ",
)
_CASES = [(usual, sigma) for usual in (0.15, 0.3, 0.5) for sigma in (0, 0.3, 0.5)]
_SECONDS_BETWEEN_TURNS = 5
_TURNS_BETWEEN_HANGS = 20
_PRIMARY, _BACKUP = "primary:stand-in", "backup:stand-in"


@dataclass
class Delays:
    usual: float
    sigma: float
    seeded: random.Random

    async def wait(self) -> None:
        await asyncio.sleep(self.seeded.lognormvariate(math.log(self.usual), self.sigma))


@dataclass
class StandIn(Recogniser, Synthesizer):
    delays: Delays
    requests: int = 0

    async def transcribe(self, utterance: Utterance) -> str:
        self.requests += 1
        await self.delays.wait()
        return "Hello."

    async def synthesize(self, text: str) -> AsyncGenerator[rtc.AudioFrame, None]:
        self.requests += 1
        await self.delays.wait()
        yield frame_of(tone_for(text), SAMPLE_RATE)


@dataclass
class Result:
    changed: float = 0
    """The share of healthy turns in which the backup was used."""
    demoted: float = 0
    """The share of healthy turns after which the primary had a strike."""
    extra_requests: float = 0
    added: list[float] = field(default_factory=list)
    """For each hang, the seconds to the first text or audio, less the usual time."""


class _NoPhrases:
    def audio(self, _: str) -> None:
        return None


async def _speak(chain: Chain[Synthesizer], seeded: random.Random) -> tuple[float, bool]:
    """The wait for a reply of four sentences, and whether the backup spoke any of it."""
    texts, timeline, started = asyncio.Queue[str | None](), Timeline("text", ""), now()
    for text in (*seeded.sample(CLAUSES, 4), None):
        texts.put_nowait(text)
    speaker = Speaker(chain, cast(PhraseCache, _NoPhrases()), lambda: "en", timeline)
    moments = [now() async for _ in speaker.speak(texts)]
    return moments[0] - started, any(x.name == _BACKUP and not x.wasted for x in timeline.steps)


async def _hear(chain: Chain[Recogniser], seeded: random.Random) -> tuple[float, bool]:
    """The wait for an utterance of 1 to 8 s, and whether the backup transcribed it."""
    winners, started = [], now()
    chain.report = lambda attempt: winners.append(attempt.spec) if attempt.spoke else None
    utterance = Utterance.of(bytes(2 * INPUT_SAMPLE_RATE * seeded.randint(1, 8)))
    async with aclosing(Recognition(chain, utterance)) as recognition:
        await recognition.transcript()
    return now() - started, winners == [_BACKUP]


async def _hear_nothing(link: Link[Recogniser]) -> AsyncGenerator[str, None]:
    yield await link.service.transcribe(Utterance.of(b""))


async def simulate(*, is_voice: bool, usual: float, sigma: float, turns: int, seed: int) -> Result:
    """Healthy turns, starting with no history, and then hangs with healthy turns between them."""
    delays = Delays(usual, sigma, seeded := random.Random(seed))
    primary, backup, result = StandIn(delays), StandIn(delays), Result()
    services = {_PRIMARY: primary, _BACKUP: backup}
    ears = Chain([Link[Recogniser](*x) for x in services.items()], _hear_nothing)
    voices = Chain([Link[Synthesizer](*x) for x in services.items()], lambda x: audio_of(x, "OK."))
    chain = voices if is_voice else ears

    async def turn() -> tuple[float, bool]:
        outcome = await (_speak(voices, seeded) if is_voice else _hear(ears, seeded))
        await asyncio.sleep(_SECONDS_BETWEEN_TURNS)
        return outcome

    async with aclosing(chain):
        for _ in range(turns):
            failed_at = chain.health[_PRIMARY].failed_at
            result.changed += (await turn())[1] / turns
            result.demoted += (chain.health[_PRIMARY].failed_at != failed_at) / turns
        result.extra_requests = backup.requests / primary.requests
        for _ in range(max(1, turns // 100)):
            chain.drill(_PRIMARY, Fault("hang"))
            result.added.append((await turn())[0] - usual)
            chain.drill(_PRIMARY, None)
            for _ in range(_TURNS_BETWEEN_HANGS):
                await turn()
    return result


async def report(turns: int, seed: int) -> None:
    for is_voice, name in ((True, "Voice"), (False, "Recogniser")):
        print(
            f"\n| {name}: median, sigma | Turns with the backup | Turns with a strike "
            "| Requests to the backup | Added by a hang: mean, most |\n|---|---|---|---|---|"
        )
        for usual, sigma in _CASES:
            x = await simulate(is_voice=is_voice, usual=usual, sigma=sigma, turns=turns, seed=seed)
            print(
                f"| {usual} s, {sigma} | {x.changed:.2%} | {x.demoted:.2%} "
                f"| {x.extra_requests:.1%} | {fmean(x.added):.2f} s, {max(x.added):.2f} s |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=2000, help="healthy turns in each row")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.turns < 1:
        parser.error("--turns must be 1 or more")
    logging.disable(logging.WARNING)
    with asyncio.Runner(loop_factory=lambda: looptime.new_event_loop(noop_cycles=0)) as runner:
        runner.run(report(options.turns, options.seed))


if __name__ == "__main__":
    main()
