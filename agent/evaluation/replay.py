"""Plays a call's recording to the listener, faster than real time, to see where its turns end.

Times are seconds of the recording.
"""

import asyncio
import bisect
import io
import math
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from typing import TypeVar

import av
import numpy as np
from numpy.typing import NDArray

from model_layer.failover.race import RaceLostError

from ..call.livekit_compat import load_silero
from ..config import Config, Project
from ..conversation.assistant import for_telephone
from ..errors import SetupError, first_line
from ..listening import events
from ..listening.listener import Listener
from ..listening.voice_activity import WINDOW_SAMPLES, WINDOW_SECONDS
from ..speech_services.chain import Chain, Link
from ..speech_services.interfaces import INPUT_SAMPLE_RATE, NoResultError, Recogniser
from ..speech_services.vendors import SpeechServices
from ..storage.schema import TurnRecord, WaitReason
from ..tools import RESERVED_NAMES
from .stored_call import StoredCall

_Item = TypeVar("_Item")
Windows = NDArray[np.int16]
"""One side of a call, with a row for each of the listener's windows."""

_AUDIBLE = 200  # of 32,767
_PAUSE_IN_A_REPLY_SECONDS = 2.0
_SAME_END_SECONDS = 0.6  # two turns whose last words are this close are the same turn
_REOPENING_SECONDS = 2.0  # for a reply to start, and to play until its turn is final
_SILENCE_AFTER_SECONDS = 6  # so that the last turn can end
_RECOGNITION_SECONDS = 60


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnEnd:
    text: str
    last_word_at: float
    waited: float
    reason: WaitReason | None
    chance: float | None
    """That the visitor had finished."""

    @property
    def at(self) -> float:
        return self.last_word_at + self.waited


Pair = tuple[TurnEnd | None, TurnEnd | None]
"""A turn's end in the call, and in the replay. None if no turn ended at that word."""


@dataclass
class _Speech:
    """A time in which the agent, or a person, was speaking."""

    start: float
    end: float
    text: str = ""
    has_begun: bool = False


class PatientChain(Chain[Recogniser]):
    """Asks the next recogniser only after a failure, so that no delay changes whose words win."""

    error = ""
    """Why all of them failed on an utterance, if they did."""

    async def race(
        self,
        links: Sequence[Link[Recogniser]],
        call: Callable[[Link[Recogniser]], AsyncGenerator[_Item, None]],
        *_: object,
        **__: object,
    ) -> AsyncGenerator[_Item, None]:
        errors: list[str] = []
        for link in links:
            try:
                async with asyncio.timeout(_RECOGNITION_SECONDS):
                    items = [item async for item in call(link)]
            except NoResultError:  # the utterance may be noise
                continue
            except Exception as error:
                errors.append(f"{link.spec}: {first_line(error)}")
                continue
            for item in items:
                yield item
            return
        if len(errors) == len(links):
            self.error = "; ".join(errors)
        raise RaceLostError


async def hear(listener: Listener, window: bytes) -> list[events.Event]:
    """Plays one window. The listener's clock stands still until it has each transcript."""
    listener.hear(window)
    await listener.until_transcribed()
    return [listener.events.get_nowait() for _ in range(listener.events.qsize())]


async def replay_call(
    config: Config, project: Project, call: StoredCall, recording: bytes
) -> list[Pair]:
    project = for_telephone(project) if call.ticket.phone else project
    if project.turn_taking == "manual":
        raise SetupError("with `turn-taking: manual` a button ends each turn; no replay can")
    async with aclosing(SpeechServices(project, config.endpoints)) as speech:
        if not speech.recognisers.links:
            raise SetupError("the project has no recogniser with a key; see `nevermute doctor`")
        chain = PatientChain(speech.recognisers.links, speech.recognisers.probe)
        listener = Listener(project, chain, load_silero(), is_telephone=bool(call.ticket.phone))
        with closing(listener):
            return await Replay(listener, chain, call).run(*_sides(recording))


class Replay:
    """Tells the listener what the agent did in the call, as the agent would have."""

    def __init__(self, listener: Listener, chain: PatientChain, call: StoredCall) -> None:
        self._listener, self._chain = listener, chain
        self._turns = [
            turn.model_copy(update={"at": turn.at - (call.audio_began or 0)}) for turn in call.turns
        ]
        self._spoken = [x for x in self._turns if x.source == "speech" and x.confirmed is not None]
        self._ends: list[TurnEnd] = []
        self._thinks_until = math.inf
        """If the recording has no reply by then, the last turn is taken as answered."""

    async def run(self, visitor: Windows, agent: Windows) -> list[Pair]:
        speeches = _speeches(agent, self._turns)
        cues = sorted(self._cues(), key=lambda cue: cue[0])
        for number, (heard, played) in enumerate(zip(visitor, agent, strict=True), 1):
            clock = number * WINDOW_SECONDS
            while cues and cues[0][0] <= clock:
                cues.pop(0)[1]()
            self._follow_agent(speeches, clock)
            self._listener.note_playback(played.tobytes())
            for event in await hear(self._listener, heard.tobytes()):
                self._note(event, clock)
            if self._chain.error:
                raise SetupError(f"no recogniser answered at {clock:.1f} s: {self._chain.error}")
        return _paired([_recorded_end(turn) for turn in self._spoken], self._ends)

    def _cues(self) -> Iterator[tuple[float, Callable[[], None]]]:
        """When the greeting or an answer to typed text began, and when a tool made a turn final."""
        for turn in self._turns:
            is_greeting = turn.source == "agent" and turn is self._turns[0]
            if turn.reply and (is_greeting or turn.source == "text"):
                yield turn.at, self._listener.protect_reply
            for step in turn.steps:
                if step.stage == "tool" and step.name not in RESERVED_NAMES:
                    yield turn.at + step.started, self._listener.keep_turn

    def _follow_agent(self, speeches: list[_Speech], clock: float) -> None:
        listener = self._listener
        if clock >= self._thinks_until and not listener.unanswered_audio:
            self._thinks_until = math.inf
            listener.note_agent(is_replying=False, is_audible=False)
        while speeches and speeches[0].end <= clock:
            if speeches.pop(0).has_begun:
                listener.note_agent(is_replying=False, is_audible=False)
        speech = speeches[0] if speeches and speeches[0].start <= clock else None
        # If the listener now waits longer, the reply must wait too, or it would end the turn.
        if speech and not (speech.has_begun or listener.is_hearing_turn):
            speech.has_begun, self._thinks_until = True, math.inf
            listener.note_agent(is_replying=True, is_audible=True)
            listener.note_agent_words(speech.text, speech.end - clock)

    def _note(self, event: events.Event, clock: float) -> None:
        match event:
            case events.FinishedTurn(text, verdict=events.Verdict(reason, _, chance)):
                last = self._listener.last_word_at
                end = TurnEnd(
                    text=text, last_word_at=last, waited=clock - last, reason=reason, chance=chance
                )
                self._ends.append(end)
                self._await_reply(end)
            case events.Interruption(continues_turn):
                self._thinks_until = math.inf
                if continues_turn:  # the next turn replaces it, as in a call's record
                    self._ends.pop()

    def _await_reply(self, end: TurnEnd) -> None:
        same = (x for x in self._spoken if abs(x.at - end.last_word_at) < _SAME_END_SECONDS)
        if (then := next(same, None)) and not (then.reply or then.interrupted):
            self._listener.skip_reply()  # a person had the call
            return
        self._listener.note_agent(is_replying=True, is_audible=False)
        due = then.at + (then.first_audio or 0) if then else 0
        self._thinks_until = max(end.at, due) + _REOPENING_SECONDS


def _sides(recording: bytes) -> tuple[Windows, Windows]:
    """The visitor's side and the agent's."""
    resampler = av.AudioResampler("s16p", "stereo", INPUT_SAMPLE_RATE)
    try:
        with av.open(io.BytesIO(recording), "r") as container:
            frames = (each for x in container.decode(audio=0) for each in resampler.resample(x))
            pieces = [frame.to_ndarray() for frame in frames]
    except (av.FFmpegError, IndexError) as error:
        raise SetupError(f"the recording cannot be read: {first_line(error)}") from None
    silence = np.zeros((2, _SILENCE_AFTER_SECONDS * INPUT_SAMPLE_RATE), np.int16)
    both = np.concatenate([*pieces, silence], axis=1, dtype=np.int16)
    whole = both.shape[1] - both.shape[1] % WINDOW_SAMPLES
    return both[0, :whole].reshape(-1, WINDOW_SAMPLES), both[1, :whole].reshape(-1, WINDOW_SAMPLES)


def _speeches(agent: Windows, turns: Sequence[TurnRecord]) -> list[_Speech]:
    """The sound tells when each reply was spoken, and the records tell its words."""
    replied = [turn for turn in turns if turn.reply]
    borders = sorted(turn.at + (turn.confirmed or 0) for turn in replied)
    speeches: list[_Speech] = []
    for start in (np.flatnonzero(agent.max(axis=1) > _AUDIBLE) * WINDOW_SECONDS).tolist():
        last = speeches[-1] if speeches else None
        if (
            last
            and start - last.end < _PAUSE_IN_A_REPLY_SECONDS
            and bisect.bisect(borders, last.start) == bisect.bisect(borders, start)
        ):
            last.end = start + WINDOW_SECONDS
        else:
            speeches.append(_Speech(start, start + WINDOW_SECONDS))
    for turn in replied:
        due = turn.at + (turn.first_audio or turn.confirmed or 0)
        if speech := next((x for x in speeches if x.end > due + WINDOW_SECONDS), None):
            speech.text = f"{speech.text} {turn.reply}".strip()
    return speeches


def _recorded_end(turn: TurnRecord) -> TurnEnd:
    return TurnEnd(
        text=turn.heard or "",
        last_word_at=turn.at,
        waited=turn.confirmed or 0,
        reason=turn.wait_reason,
        chance=turn.finished_chance,
    )


def _paired(then: Sequence[TurnEnd], now: Sequence[TurnEnd]) -> list[Pair]:
    earlier, later, pairs = [*then], [*now], list[Pair]()
    while earlier and later:
        gap = later[0].last_word_at - earlier[0].last_word_at
        old = earlier.pop(0) if gap > -_SAME_END_SECONDS else None
        pairs.append((old, later.pop(0) if gap < _SAME_END_SECONDS else None))
    return [*pairs, *((each, None) for each in earlier), *((None, each) for each in later)]
