"""Plays recordings to the real listener, with no room and faster than real time."""

import math
from collections.abc import AsyncGenerator
from statistics import fmean
from types import SimpleNamespace
from typing import NamedTuple, cast

from agent.call.livekit_compat import load_silero
from agent.client.audio import resampled
from agent.config import Project
from agent.evaluation.replay import hear
from agent.listening import events
from agent.listening.listener import Listener
from agent.listening.voice_activity import WINDOW_SAMPLES, WINDOW_SECONDS
from agent.speech_services.chain import Chain, Link
from agent.speech_services.interfaces import INPUT_SAMPLE_RATE, Recogniser, Utterance

from .answers import SOURCES, Answer
from .dataset import Dataset, Recording
from .offline import TRANSPORT_SECONDS
from .phone import over_line
from .rooms import HESITATION_SECONDS, PROMPT_SECONDS, TURNS_A_CALL
from .services import text_between

_BYTES_A_SECOND = 2 * INPUT_SAMPLE_RATE
_SILENCE_BEFORE, _SILENCE_AFTER = 1, 3
_PROJECT = SimpleNamespace(
    patience="normal",
    turn_taking="auto",
    script="simplified",
    vocabulary=(),
    languages=("en", "zh"),
)


class Result(NamedTuple):
    wait: float
    is_split: bool


class _Labels(Recogniser):
    """Gives the recording's own words for the part of `audio` that it hears."""

    recording: Recording
    audio: bytes

    async def transcribe(self, utterance: Utterance) -> str:
        heard = b"".join([chunk async for chunk in utterance.chunks()])
        start = self.audio.find(heard) / _BYTES_A_SECOND - _SILENCE_BEFORE
        return text_between(self.recording, start, start + len(heard) / _BYTES_A_SECOND)


async def replayed(data: Dataset, is_telephone: bool = False) -> str:
    """A Markdown table. As in real calls, each hesitation is the first turn of a call."""
    orders = data.recordings()
    hesitating = [order.with_hesitation(HESITATION_SECONDS) for order in orders]
    rows = [
        *((source.label, [*source.read(data)], TURNS_A_CALL) for source in SOURCES.values()),
        ("whole orders", [Answer("Hello.", order) for order in orders], TURNS_A_CALL),
        ("orders with a 1 s hesitation", [Answer("Hello.", order) for order in hesitating], 1),
    ]
    lines = ["| | Prompt | Mean wait | Split |", "|---|---|---|---|"]
    for label, answers, size in rows:
        calls = (answers[first : first + size] for first in range(0, len(answers), size))
        if results := [result for call in calls for result in await _call(call, is_telephone)]:
            waits, splits = zip(*results, strict=True)
            prompt = sum(wait <= PROMPT_SECONDS for wait in waits)
            lines += [f"| {len(waits)} {label} | {prompt} | {fmean(waits):.2f} s | {sum(splits)} |"]
    return "\n".join(lines)


async def _probe(_: Link[Recogniser]) -> AsyncGenerator[object, None]:
    yield "The labels are always well."


async def _call(answers: list[Answer], is_telephone: bool) -> list[Result]:
    chain = Chain[Recogniser]([Link("lab:labels", labels := _Labels())], probe=_probe)
    listener = Listener(cast(Project, _PROJECT), chain, load_silero(), is_telephone=is_telephone)
    return [await _turn(listener, labels, answer, is_telephone) for answer in answers]


async def _turn(listener: Listener, labels: _Labels, answer: Answer, is_telephone: bool) -> Result:
    """The wait includes an allowance for the room. It is infinite if no turn came."""
    audio = bytes(_SILENCE_BEFORE * _BYTES_A_SECOND)
    samples = answer.recording.samples
    audio += resampled(over_line(samples) if is_telephone else samples, INPUT_SAMPLE_RATE)
    audio += bytes(_SILENCE_AFTER * _BYTES_A_SECOND)
    labels.recording, labels.audio = answer.recording, audio
    _reply(listener, answer.question)
    clock, is_split = -_SILENCE_BEFORE - answer.recording.seconds, False
    for start in range(0, len(audio), 2 * WINDOW_SAMPLES):
        clock += WINDOW_SECONDS
        for event in await hear(listener, audio[start : start + 2 * WINDOW_SAMPLES]):
            if isinstance(event, events.FinishedTurn):
                if clock >= 0:
                    return Result(clock + TRANSPORT_SECONDS, is_split)
                is_split = True
                _reply(listener, answer.question)
    return Result(math.inf, is_split)


def _reply(listener: Listener, text: str) -> None:
    listener.note_agent(is_replying=True, is_audible=True)
    listener.note_agent_words(text, 0)
    listener.note_agent(is_replying=False, is_audible=False)
