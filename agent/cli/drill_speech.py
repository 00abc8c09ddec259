"""The drills that need sound: for the recognisers, the voices and speech-to-speech."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

from livekit.agents import utils

from model_layer import Fault, Gateway, Reply, Request, TextDelta
from model_layer.failover import now
from model_layer.failover.live_attempt import LiveAttempt
from model_layer.failover.race import RaceLostError
from model_layer.language import main_language
from model_layer.request import SpokenQuestion
from model_layer.tasks import TaskSet

from ..client.audio import resampled
from ..config import Config, Project
from ..errors import SetupError
from ..speaking.phrase_cache import PhraseCache
from ..speaking.speaker import Speaker
from ..speech_services.chain import BYTES_A_SECOND, Chain, Link, Service
from ..speech_services.interfaces import INPUT_SAMPLE_RATE, Utterance
from ..speech_services.recognition import Recognition
from ..speech_services.synthesis import synthesize, voices_for
from ..speech_services.vendors import SpeechServices
from ..storage.timeline import Timeline
from .printing import show


async def drill_speech_chain(
    config: Config,
    project: Project,
    chain: str,
    target: str | None,
    faults: Sequence[Fault],
    text: str,
) -> int:
    """Return the number of unanswered drills. Recognisers get audio from the project's voice."""
    attempts: list[LiveAttempt] = []
    async with (
        utils.http_context.open(),
        aclosing(
            SpeechServices(project, config.endpoints, report=lambda _, x: attempts.append(x))
        ) as services,
    ):
        voices = voices_for(services.voices.links, text, main_language(text) or "en")
        if not voices or (chain == "stt" and not services.recognisers.links):
            raise SetupError(f"project {project.id} has no such chain to drill")

        async def speak() -> AsyncGenerator[bytes, None]:
            async for _, samples in synthesize(services.voices, voices, text):
                yield samples

        if chain == "tts":
            return await _drill(services.voices, voices, target, faults, speak, attempts)
        speech = Utterance.of(await _as_microphone_audio(services, text))

        async def recognise() -> AsyncGenerator[str, None]:
            async with aclosing(Recognition(services.recognisers, speech)) as recognition:
                if (heard := await recognition.transcript()) is None:
                    raise RaceLostError
            yield heard

        return await _drill(
            services.recognisers, services.recognisers.links, target, faults, recognise, attempts
        )


@asynccontextmanager
async def asking_aloud(
    config: Config, project: Project, text: str
) -> AsyncIterator[Callable[[Gateway, Request], Awaitable[tuple[Reply, float]]]]:
    """The project's voice says the question, and any chat model's reply. With none, it is typed."""
    async with (
        utils.http_context.open(),
        aclosing(SpeechServices(project, config.endpoints)) as services,
    ):
        voices, language = services.voices, main_language(text) or "en"
        audio = await _as_microphone_audio(services, text) if voices.links else b""
        spoken = SpokenQuestion(text, audio) if audio else None

        async def ask(gateway: Gateway, request: Request) -> tuple[Reply, float]:
            playout, pieces = _Playout(), asyncio.Queue[str | None]()
            timeline = Timeline("speech", gateway.policy.primary)
            speaker = Speaker(voices, PhraseCache(project, voices), lambda: language, timeline)

            async def speak() -> None:
                async for sound in speaker.speak(pieces):
                    playout.add(sound if isinstance(sound, bytes) else b"")

            async with aclosing(TaskSet()) as tasks:
                speaking = tasks.start(speak())
                async for event in gateway.stream(replace(request, spoken=spoken)):
                    if isinstance(event, Reply):
                        reply = event
                    elif isinstance(event, TextDelta) and event.audio is not None:
                        playout.add(event.audio)
                    elif isinstance(event, TextDelta):
                        pieces.put_nowait(event.text)
                pieces.put_nowait(None)
                await speaking
            if timeline.facts.unspoken and voices.links:
                raise SetupError(f"no voice spoke the reply of {reply.model}")
            return reply, playout.dead_air

        yield ask


class _Playout:
    """Finds the longest silence, if audio were played as it comes."""

    def __init__(self) -> None:
        self.dead_air, self._ends_at = 0.0, now()

    def add(self, audio: bytes) -> None:
        self.dead_air = max(self.dead_air, now() - self._ends_at)
        self._ends_at = max(self._ends_at, now()) + len(audio) / BYTES_A_SECOND


async def _as_microphone_audio(services: SpeechServices, text: str) -> bytes:
    voices = voices_for(services.voices.links, text, main_language(text) or "en")
    try:
        audio = [samples async for _, samples in synthesize(services.voices, voices, text)]
    except RaceLostError:
        raise SetupError("no voice answers, so there is nothing to listen to") from None
    return resampled(b"".join(audio), INPUT_SAMPLE_RATE)


async def _drill(
    chain: Chain[Service],
    links: Sequence[Link[Service]],
    target: str | None,
    faults: Sequence[Fault],
    use: Callable[[], AsyncGenerator[object, None]],
    attempts: list[LiveAttempt],
) -> int:
    """`attempts` is the list that the chain reports its requests to."""
    chain.drill(target := target or links[0].spec, None)
    show(f"Drilling {target} in {' -> '.join(link.spec for link in links)}\n\n")
    unanswered = 0
    for fault in (None, *faults):
        await chain.reset_health()  # forget the earlier faults' failures
        chain.drill(target, fault)
        attempts.clear()
        times, label = [now()], str(fault or "healthy")
        try:
            times += [now() async for _ in use()]
        except RaceLostError:
            unanswered += 1
            show(f"{label:8} NO ANSWER after {now() - times[0]:.2f}s\n")
        else:
            dead_air = max(later - earlier for earlier, later in itertools.pairwise(times))
            show(f"{label:8} answered by {attempts[-1].spec}, dead air {dead_air:.2f}s\n")
        for each in sorted(attempts, key=lambda each: each.started):
            cause = f": {each.error}" if each.error else ""
            show(f"{'':10}{each.started - times[0]:5.2f}s  {each.spec}  {each.outcome}{cause}\n")
        if unanswered and fault is None:
            raise SetupError("the chain does not answer even with no fault")
    return unanswered
