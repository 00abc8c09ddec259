"""`nevermute drill` for the recognisers and the voices."""

import itertools
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

from livekit import rtc
from livekit.agents import utils

from model_layer import Fault
from model_layer.failover import now
from model_layer.failover.race import RaceLostError
from model_layer.failover.run import Run
from model_layer.language import main_language

from ..config import Config, Project
from ..errors import SetupError
from ..speech.chain import Chain, Link, Service
from ..speech.interfaces import HEARING_RATE, Utterance
from ..speech.recognition import Recognition
from ..speech.services import Services
from ..speech.synthesis import SAMPLE_RATE, synthesize, voices_for
from .printing import show


async def rehearse(
    config: Config,
    project: Project,
    chain: str,
    victim: str | None,
    faults: Sequence[Fault],
    text: str,
) -> int:
    """The recognisers listen to the project's own voice. Gives the count of unanswered drills."""
    async with utils.http_context.open(), aclosing(Services(project, config.endpoints)) as services:
        voices = voices_for(services.voices.links, text, main_language(text) or "en")
        if not voices or (chain == "stt" and not services.recognisers.links):
            raise SetupError(f"project {project.id} has no such chain to drill")

        async def speak() -> AsyncGenerator[bytes, None]:
            async for _, samples in synthesize(services.voices, voices, text):
                yield samples

        if chain == "tts":
            return await _drill(services.voices, voices, victim, faults, speak)
        try:
            speech = _for_hearing(b"".join([samples async for samples in speak()]))
        except RaceLostError:
            raise SetupError("no voice answers, so there is nothing to listen to") from None

        async def hear() -> AsyncGenerator[str, None]:
            async with aclosing(Recognition(services.recognisers, speech)) as recognition:
                if (heard := await recognition.transcript()) is None:
                    raise RaceLostError
            yield heard

        return await _drill(services.recognisers, services.recognisers.links, victim, faults, hear)


async def _drill(
    chain: Chain[Service],
    links: Sequence[Link[Service]],
    victim: str | None,
    faults: Sequence[Fault],
    use: Callable[[], AsyncGenerator[object, None]],
) -> int:
    chain.drill(victim := victim or links[0].spec, None)
    show(f"Drilling {victim} in {' -> '.join(link.spec for link in links)}\n\n")
    unanswered = 0
    for fault in (None, *faults):
        await chain.forget()  # or one fault's lesson would soften the next
        chain.drill(victim, fault)
        runs: list[Run] = []
        chain.report, moments, label = runs.append, [now()], str(fault or "healthy")
        try:
            moments += [now() async for _ in use()]
        except RaceLostError:
            unanswered += 1
            show(f"{label:8} NO ANSWER after {now() - moments[0]:.2f}s\n")
        else:
            dead_air = max(later - earlier for earlier, later in itertools.pairwise(moments))
            show(f"{label:8} answered by {runs[-1].spec}, dead air {dead_air:.2f}s\n")
        for run in sorted(runs, key=lambda run: run.started):
            cause = f": {run.error}" if run.error else ""
            show(f"{'':10}{run.started - moments[0]:5.2f}s  {run.spec}  {run.outcome}{cause}\n")
        if unanswered and fault is None:
            raise SetupError("the chain does not answer even with no fault")
    return unanswered


def _for_hearing(samples: bytes) -> Utterance:
    resampler = rtc.AudioResampler(SAMPLE_RATE, HEARING_RATE)
    frames = [*resampler.push(bytearray(samples)), *resampler.flush()]
    return Utterance.of(b"".join(frame.data.tobytes() for frame in frames))
