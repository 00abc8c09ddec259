"""Speaks one text through a chain of voices."""

import math
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

from livekit import rtc

from model_layer import TransientError
from model_layer.errors import RunawayError
from model_layer.failover.live_attempt import LiveAttempt
from model_layer.language import WORD, Language

from ..text.languages import TUNED_PAIR, is_in_latin_letters, language_to_speak
from ..text.speaking_time import seconds_to_say
from .chain import BYTES_A_SECOND, SAMPLE_RATE, Chain, Link
from .interfaces import Synthesizer
from .patience import Speaking

# Slower than any voice, so that a backup may repeat a word but does not skip one.
_LEAD_SECONDS, _SLOWEST_PACE = 0.4, 0.75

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
    said = (seconds - _LEAD_SECONDS) * _SLOWEST_PACE
    starts = [word.start() for word in WORD.finditer(text)][1:]
    return text[max((x for x in starts if seconds_to_say(text[:x]) <= said), default=0) :]
