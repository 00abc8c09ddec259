"""Failover between recognisers, or between voices, using the model layer's races and health."""

import asyncio
import itertools
import math
from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from livekit import rtc

from model_layer import Fault, Policy, SpecError, TransientError
from model_layer.drills import FLAWS, with_fault
from model_layer.errors import RunawayError
from model_layer.failover import now
from model_layer.failover.candidates import Candidate
from model_layer.failover.health import Health
from model_layer.failover.limits import Limits
from model_layer.failover.live_attempt import LiveAttempt
from model_layer.failover.probes import Prober
from model_layer.failover.race import Patience, Race, RaceLostError
from model_layer.language import WORD, Language
from model_layer.tasks import TaskSet

from ..text.languages import TUNED_PAIR, is_in_latin_letters, language_to_speak
from .interfaces import NoResultError, Recogniser, Synthesizer, Utterance
from .patience import Hearing, Speaking
from .special_tokens import without_tokens

_PROBE_SECONDS = 1.0
_HOSTED_SECONDS, _LOCAL_SECONDS = 5.0, 15.0  # a local model may be sharing a busy machine
_LONGEST_STREAM = 60.0
_BACKOFF_SECONDS = 0.1

Service = TypeVar("Service", Recogniser, Synthesizer)
Item = TypeVar("Item")

SAMPLE_RATE = 24_000
BYTES_A_SECOND = 2 * SAMPLE_RATE

# A speaking rate slower than any voice, so that a backup may repeat a word but does not skip one.
_LEAD_SECONDS, _SECONDS_A_LETTER, _SECONDS_A_CHARACTER = 0.4, 0.12, 0.35


@dataclass(eq=False)
class Link(Generic[Service]):
    spec: str
    service: Service
    language: Language | None = None
    """If set, the link is used only for this language."""
    fault: Fault | None = None
    limits: Limits | None = None
    voice: str = ""
    made_for: Collection[Language] = ()
    """The languages of a default voice that does not speak every language."""

    @property
    def is_local(self) -> bool:
        return self.spec.startswith("local:")


class Chain(Generic[Service]):
    """Recognisers or voices, in the order in which they are tried."""

    def __init__(
        self,
        links: Sequence[Link[Service]],
        probe: Callable[[Link[Service]], AsyncGenerator[object, None]],
        *,
        health: Health | None = None,
        report: Callable[[LiveAttempt], None] = lambda _: None,
        chunks_before_a_cut: int = 0,
    ) -> None:
        """`report` gets each request. A drill cuts a stream after `chunks_before_a_cut`."""
        self.links: Sequence[Link[Service]] = links
        self.probe: Callable[[Link[Service]], AsyncGenerator[object, None]] = probe
        self.health = health or Health(strikes=1)  # the visitor hears each hang
        self.report, self._chunks_before_a_cut = report, chunks_before_a_cut
        probed = {link.spec: link.limits for link in links} if len(links) > 1 else {}
        self._prober = Prober(self.health, probed, self._time_probe, timeout=_PROBE_SECONDS)
        self._losers = TaskSet(logs_failures=False)

    @property
    def leader(self) -> Link[Service] | None:
        return next((x for x in self.links if not self.health[x.spec].reason_to_avoid), None)

    def drill(self, spec: str, fault: Fault | None) -> None:
        if not (targets := [link for link in self.links if link.spec == spec]):
            raise SpecError(f"{spec} is not in the chain ({', '.join(x.spec for x in self.links)})")
        if fault and fault.kind in FLAWS:
            raise SpecError(f"{fault} is a drill for chat models only")
        targets[0].fault = fault

    async def race(
        self,
        links: Sequence[Link[Service]],
        call: Callable[[Link[Service]], AsyncGenerator[Item, None]],
        work: Hearing | Speaking = Hearing(),  # noqa: B008 (it is frozen)
        *,
        report: Callable[[LiveAttempt], None] | None = None,
    ) -> AsyncGenerator[Item, None]:
        """Yields the items of the link that wins. Raises `RaceLostError` if all fail."""
        by_spec = {link.spec: link for link in links}
        # A hedge on the same cores would only slow the link before it.
        sharing_cores = {a.spec for a, b in itertools.pairwise(links) if a.is_local and b.is_local}

        def patience(attempt: LiveAttempt) -> Patience:
            is_local, shares_cores = by_spec[attempt.spec].is_local, attempt.spec in sharing_cores
            return work.patience(attempt, is_local=is_local, shares_cores=shares_cores)

        def start(attempt: LiveAttempt) -> AsyncGenerator[Item, None]:
            stream = self._drilled(by_spec[attempt.spec], call, attempt.number)
            return _timed(attempt, work.size(attempt.spec), stream)

        policy = _policy(links, work.extra_timeout)
        race = Race[Item](
            policy,
            [Candidate(spec, self.health[spec], link.limits) for spec, link in by_spec.items()],
            deadline=now() + policy.turn_seconds,
            start=start,
            report=report or self.report,
            background=self._losers,
            patience=patience,
        )
        try:
            async with aclosing(race.items()) as items:
                async for item in items:
                    yield item
        finally:
            self._prober.start_needed()

    def warm(self) -> None:
        """Starts to connect the link that would be asked first."""
        if link := self.leader:
            with suppress(Exception):  # its first request will report the cause
                link.service.warm()

    async def reset_health(self) -> None:
        await self._losers.aclose()
        await self._prober.cancel()
        for link in self.links:
            self.health[link.spec].reset()

    async def aclose(self) -> None:
        await self._losers.aclose()
        await self._prober.aclose()
        for link in self.links:
            await link.service.aclose()

    def _drilled(
        self,
        link: Link[Service],
        call: Callable[[Link[Service]], AsyncGenerator[Item, None]],
        attempt: int = 1,
    ) -> AsyncGenerator[Item, None]:
        if link.fault is None or (attempt - 1) % link.fault.every:
            return call(link)
        return with_fault(link.fault, call(link), chunks=self._chunks_before_a_cut)

    async def _time_probe(self, spec: str) -> float:
        link = next(link for link in self.links if link.spec == spec)
        started = now()
        async with aclosing(self._drilled(link, self.probe)) as items:
            moments = [now() async for _ in items]
        return moments[0] - started


async def _timed(
    attempt: LiveAttempt, size: float, stream: AsyncGenerator[Item, None]
) -> AsyncGenerator[Item, None]:
    async with aclosing(stream):
        async for item in stream:
            if attempt.first_progress is None:
                attempt.candidate.health.record_timing(size, now() - attempt.started)
            yield item


def _policy(links: Sequence[Link[Service]], extra_seconds: float) -> Policy:
    """A failure moves on to the next link. Only a link with no backup is tried again."""
    first, *backups = (link.spec for link in links)
    has_local = any(link.is_local for link in links)
    return Policy(
        primary=first,
        fallback=backups,
        timeout=(_LOCAL_SECONDS if has_local else _HOSTED_SECONDS) + extra_seconds,
        max_attempts=1 if backups else 2,
        backoff=_BACKOFF_SECONDS,
        hedge_after="auto" if backups else "off",
        deadline=_LONGEST_STREAM,
    )


class Recognition:
    """Transcribes one utterance. A streaming recogniser starts while the visitor is speaking."""

    def __init__(self, chain: Chain[Recogniser], utterance: Utterance) -> None:
        self.utterance = utterance
        self.confidence: float | None = None
        """The confidence of the recogniser whose transcript was used, if it gave one."""
        self._chain = chain
        self._early_requests: dict[Link[Recogniser], asyncio.Task[str]] = {}
        self._may_be_noise = False
        if (leader := chain.leader) and leader.service.streams:
            task = asyncio.create_task(leader.service.transcribe(utterance))
            # Read the exception, or asyncio would log it when the utterance is abandoned.
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
            self._early_requests[leader] = task

    @property
    def is_streaming(self) -> bool:
        return bool(self._early_requests)

    async def transcript(self) -> str | None:
        """The text of an utterance that has ended, or None if no recogniser answered."""
        if not self._chain.links:
            return None
        work = Hearing(self.utterance.seconds, [link.spec for link in self._early_requests])
        race = self._chain.race(self._chain.links, self._transcribe, work)
        try:
            texts = [text async for text in race]
        except RaceLostError:
            return "" if self._may_be_noise else None
        self.confidence = self.utterance.confidences.get(texts[-1])
        return without_tokens(texts[-1])

    def cancel(self) -> None:
        for task in self._early_requests.values():
            task.cancel()

    async def aclose(self) -> None:
        self.cancel()
        await asyncio.gather(*self._early_requests.values(), return_exceptions=True)

    async def _transcribe(self, link: Link[Recogniser]) -> AsyncGenerator[str, None]:
        begun = self._early_requests.pop(link, None)
        try:
            yield await begun if begun else await link.service.transcribe(self.utterance)
        except NoResultError:
            self._may_be_noise = True
            raise


_Piece = tuple[Link[Synthesizer], str, bytes]


def voices_for(
    links: Sequence[Link[Synthesizer]], text: str, language: Language
) -> list[Link[Synthesizer]]:
    """The voices to try for a piece of a reply. `language` is the turn's.

    The local voices know only English and Chinese. If no voice has another language, an English one
    reads it, unless it is in a script that an English voice cannot read. A hosted voice that was
    not made for the language is the last to be tried.
    """
    spoken = language_to_speak(text, language, {link.language for link in links if link.language})
    links = [x for x in links if not x.made_for or spoken in x.made_for or "en" in x.made_for]
    if spoken not in TUNED_PAIR:
        own = [link for link in links if link.language == spoken]
        own += [link for link in links if not (link.language or link.is_local)]
        if own or not is_in_latin_letters(text):
            return sorted(own, key=lambda x: bool(x.made_for) and spoken not in x.made_for)
    if spoken == "zh":
        return [link for link in links if link.language in (None, "zh")]
    return sorted(
        (x for x in links if x.language in (None, *TUNED_PAIR)), key=lambda x: x.language == "zh"
    )


async def synthesize(
    chain: Chain[Synthesizer],
    links: Sequence[Link[Synthesizer]],
    text: str,
    report: Callable[[LiveAttempt], None] | None = None,
    due: Callable[[], float] = lambda: -math.inf,
) -> AsyncGenerator[tuple[Link[Synthesizer], bytes], None]:
    """Yields audio with its voice. A voice that takes over gets only the unspoken words.

    `due` gives the time at which the audio so far will have been played.
    """
    unspoken, speaker, seconds = text, None, 0.0

    async def speak(link: Link[Synthesizer], words: str) -> AsyncGenerator[_Piece, None]:
        async with aclosing(audio_of(link, words)) as audio:
            async for samples in audio:
                yield link, words, samples

    race = chain.race(
        links,
        lambda link: speak(link, _after(unspoken, seconds)),
        Speaking(text, due),
        report=report,
    )
    async with aclosing(race):
        async for link, words, samples in race:
            if link is not speaker:
                unspoken, speaker, seconds = words, link, 0
            seconds += len(samples) / BYTES_A_SECOND
            yield link, samples


async def audio_of(link: Link[Synthesizer], text: str) -> AsyncGenerator[bytes, None]:
    resampler, seconds = None, 0.0
    async with aclosing(link.service.synthesize(text)) as frames:
        async for frame in frames:
            if frame.sample_rate != SAMPLE_RATE and resampler is None:
                resampler = rtc.AudioResampler(frame.sample_rate, SAMPLE_RATE)
            for each in resampler.push(frame) if resampler else [frame]:
                if each.samples_per_channel:
                    yield each.data.tobytes()
                if (seconds := seconds + each.duration) > _longest_audio(text):
                    raise RunawayError(f"the voice went on for {seconds:.0f} s")
    for each in resampler.flush() if resampler else ():
        yield each.data.tobytes()
    if not seconds:
        raise TransientError("the voice gave no audio")


def _longest_audio(text: str) -> float:
    """Seconds. It is over three times what a voice needs, even if it reads each digit."""
    return 8 + 0.25 * len(text.encode()) + sum(map(str.isdigit, text))


def _after(text: str, seconds: float) -> str:
    """The rest of `text` after `seconds` of speech. It always includes the last word."""
    if seconds >= _longest_audio(text):  # that audio was not this text
        return text
    seconds, start = seconds - _LEAD_SECONDS, 0
    for index, word in enumerate(WORD.finditer(text)):
        start = word.start() if index else 0
        seconds -= _SECONDS_A_LETTER * len(word[0]) if word[0].isascii() else _SECONDS_A_CHARACTER
        if seconds < 0:
            break
    return text[start:]
