"""The state machine for turn-taking. Audio and playback go in, and typed events come out.

Its clock counts the audio received, so a busy machine cannot make a pause look longer.
"""

import asyncio
import bisect
import logging
import math
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from model_layer.failover import now

from ..config import Project
from ..speech_services.chain import Chain
from ..speech_services.interfaces import Recogniser
from ..storage.schema import WaitReason
from ..text.acknowledgements import is_acknowledgement
from . import events
from .echo import EchoDetector
from .end_of_turn import WAITS, EndOfTurnModel, Waiting
from .question import question_in
from .segment import Segment, SpokenTurn, Transcription
from .voice_activity import WINDOW_SAMPLES, WINDOW_SECONDS, Activity, Likelihood, VoiceDetector

log = logging.getLogger(__name__)

_WINDOW_BYTES = 2 * WINDOW_SAMPLES
_LEAD_IN_WINDOWS = 16  # half a second, because speech is detected only after it starts
_LEAD_IN_AFTER_ECHO = 7
_UTTERANCE_GAP_SECONDS = 0.44
_BARGE_IN_SECONDS = 0.15  # this much speech pauses a reply; the transcript decides if it stops
_ECHO_CHECK_SECONDS = 0.3  # the same, when the speech may be an echo
_CONTINUATION_SECONDS = 1.0  # this early in a reply, the visitor may be continuing their turn
# When less than this is left to play, a "yes" is an answer and not an acknowledgement.
_AFTER_QUESTION_SECONDS, _AFTER_STATEMENT_SECONDS = 2.0, 0.7
_EARLY_ANSWER_SECONDS = 2.5  # this soon after a question in mid-reply, a "yes" answers it
_LAST_WORD_SECONDS = 0.5
_REMEMBERED_CHARACTERS = 500
_NOISY_SECONDS = 2.0  # the room counts as noisy for this long after any speech
_PREPARE_SHARE, _PREPARE_SECONDS = 0.4, 0.22  # ask a model after this share of the wait, or more
_HANDOVER_SECONDS = 0.3  # for the call to act on an event
_UNSTARTED_SECONDS = 5.0  # a reply that has not started by then is forgotten
RELEASE_SECONDS = 0.15  # audio arrives later than the button's release message
_NO_AUDIO_SECONDS = 0.5
_SURE_SPEECH_SECONDS, _SURE_SILENCE_SECONDS = 1.0, 0.15
_ENDS_BY_ASKING = re.compile(r"[?？][^.!?。！？]*[.!。！]?\W*$")  # in its last two sentences
_QUESTION_MARK = re.compile(r"[?？]")
_ENDS_SENTENCE = re.compile(r"[.!。！]\W*$")


@dataclass
class ReplyState:
    """The state of the reply that the agent is preparing or speaking."""

    created_at: float
    question: SpokenTurn | None = None
    """The spoken turn that it answers, or None once that turn cannot be taken back."""
    protected_seconds: float = 0
    """Speech cannot interrupt the reply until this much of it has been played."""
    answers_part: bool = False
    """True if the turn was cut at its length limit, so the visitor may not have finished."""
    has_started: bool = False
    is_audible: bool = False
    played_seconds: float = 0
    text: str = ""
    times: list[float] = field(default_factory=list)
    """For each character of `text`, the second of the reply at which it is spoken."""
    answerable: dict[Segment, float] = field(default_factory=dict)
    """Utterances that began just after a question in mid-reply, and the second of the reply."""
    early_answer: Segment | None = None
    """A "yes" to such a question. It lets the reply go on, and becomes a turn after it."""

    @property
    def written_seconds(self) -> float:
        return self.times[-1] if self.times else 0

    def text_between(self, start: float, end: float) -> str:
        return self.text[bisect.bisect(self.times, start) : bisect.bisect(self.times, end)]

    def asks_between(self, start: float, end: float) -> bool:
        return bool(_QUESTION_MARK.search(self.text_between(start, end)))

    @property
    def is_protected(self) -> bool:
        return self.played_seconds < self.protected_seconds


class Listener:
    def __init__(
        self,
        project: Project,
        recognisers: Chain[Recogniser],
        likelihood: Likelihood,
        *,
        is_telephone: bool = False,
    ) -> None:
        self.events = asyncio.Queue[events.Event]()
        self.last_word_at = -math.inf
        """When the speech of the last finished turn ended."""
        self._project, self._recognisers = project, recognisers
        self._is_manual = project.turn_taking == "manual"
        self._voice = VoiceDetector(likelihood, is_telephone=is_telephone)
        self._echo = EchoDetector()
        self._model, self._waiting = EndOfTurnModel.load(), Waiting(WAITS[project.patience])
        self._microphone_buffer, self._playback_buffer = bytearray(), bytearray()
        self._recent = deque[tuple[bytes, Activity]](maxlen=_LEAD_IN_WINDOWS)
        self._clock = 0.0
        self._last_speech_at = self._button_up_at = self._tools_at = self._skips_until = -math.inf
        self._segments: list[Segment] = []
        """The utterances that have not been answered."""
        self._reply: ReplyState | None = None
        self._agent_words = self._caption = self._prepared = ""
        self._judged = (-math.inf, 0.0)
        """The time of the last pause that the end-of-turn model judged, and its log odds."""
        self._is_paused = self._is_failing = self._has_missed_speech = False

    @property
    def is_idle(self) -> bool:
        """Whether no turn is being heard or answered."""
        return not (self._segments or self._reply)

    @property
    def is_hearing_turn(self) -> bool:
        return bool(self._segments) and not self._reply

    @property
    def unanswered_audio(self) -> bytes:
        return SpokenTurn(tuple(self._segments)).audio

    def hear(self, audio: bytes) -> None:
        """Takes the microphone's 16-bit samples, in pieces of any length."""
        for window in _windows(self._microphone_buffer, audio):
            self._clock += WINDOW_SECONDS
            self._step(window)

    def note_playback(self, audio: bytes) -> None:
        """Takes the audio sent to the visitor as it plays, at the microphone's sample rate."""
        for window in _windows(self._playback_buffer, audio):
            self._echo.note_played(window)

    def note_agent(self, *, is_replying: bool, is_audible: bool) -> None:
        if is_replying:
            self._reply = self._reply or ReplyState(self._clock)
            self._reply.has_started, self._reply.is_audible = True, is_audible
        elif self._reply and self._reply.has_started:
            for segment in self._segments:
                segment.came_early |= self._clock - segment.started_at > _LAST_WORD_SECONDS
            self._take_early_answer(self._reply)
            self._reply = None

    def note_agent_words(self, text: str, seconds: float) -> None:
        """Takes each piece of a reply, with how long it lasts, before it is played."""
        reply = self._reply = self._reply or ReplyState(self._clock)
        start = reply.written_seconds
        reply.times += [start + seconds * (n + 1) / len(text) for n in range(len(text))]
        reply.text += text
        self._agent_words = (self._agent_words + text)[-_REMEMBERED_CHARACTERS:]

    def protect_reply(self) -> None:
        """Keeps background voices from stopping a greeting or an answer to typed text.

        Speech that starts before the reply cannot pause it. In a noisy room, no speech can.
        """
        is_noisy = self._clock - self._last_speech_at < _NOISY_SECONDS
        self._await_reply(ReplyState(self._clock, None, math.inf if is_noisy else WINDOW_SECONDS))
        self._tools_at = self._clock
        self._step()

    def note_button(self, *, is_down: bool) -> None:
        if self._is_manual:
            released = min(self._button_up_at, self._clock + RELEASE_SECONDS)
            self._button_up_at = math.inf if is_down else released

    def keep_turn(self) -> None:
        """Makes the last turn final, since it has had an effect. Later words start a new turn."""
        if self._reply:
            self._reply.question = None

    def skip_reply(self) -> None:
        """Says that the last turn will get no reply."""
        if self._reply and not self._reply.has_started:
            self._reply = None

    async def until_tools_may_run(self) -> None:
        """Waits until the visitor has been silent long enough that no correction is coming."""
        if self._reply and self._reply.answers_part:  # let the rest of the turn interrupt
            self._reply.protected_seconds = 0
            for segment in self._segments:
                segment.is_deferred = False
        while self._clock < self._tools_at or self._active_segments():  # noqa: ASYNC110
            await asyncio.sleep(WINDOW_SECONDS)

    async def until_transcribed(self) -> None:
        """Waits for each transcript that has been asked for. Only a replay can afford to."""
        for segment in [*self._segments]:
            await segment.transcription.until_done()

    async def fill_gaps(self) -> None:
        """Adds silence whenever the microphone sends nothing. Runs for the whole call."""
        while True:
            clock = self._clock
            await asyncio.sleep(_NO_AUDIO_SECONDS)
            if self._clock == clock:
                self.hear(bytes(_WINDOW_BYTES * round(_NO_AUDIO_SECONDS / WINDOW_SECONDS)))

    def close(self) -> None:
        for segment in self._segments:
            segment.transcription.cancel()

    def _step(self, window: bytes | None = None) -> None:
        """Updates the state after each window or transcript. An error loses only one turn."""
        try:
            if window is not None:
                self._follow_reply()
                self._follow_voice(window)
            self._drop_empty_segments()
            self._hold_early_answers()
            self._yield_to_visitor()
            self._show_caption()
            if self._segments and not self._reply:
                self._judge_turn()
            self._is_failing = False
        except Exception:
            if not self._is_failing:
                log.exception("could not listen to a turn")
            self._is_failing, self._skips_until = True, self._clock + _UTTERANCE_GAP_SECONDS
            has_voice = any(activity.is_visitor for _, activity in self._recent)
            self._recent.clear()
            self._give_up(was_listening=has_voice or bool(self._active_segments()))
        if self._is_paused != any(segment.pauses_agent for segment in self._active_segments()):
            self._is_paused = not self._is_paused
            self._emit(events.Pause() if self._is_paused else events.Resume())

    def _follow_reply(self) -> None:
        if reply := self._reply:
            if reply.is_audible and not self._is_paused:
                reply.played_seconds += WINDOW_SECONDS
            if not reply.has_started and self._clock - reply.created_at > _UNSTARTED_SECONDS:
                self._reply = None

    def _follow_voice(self, window: bytes) -> None:
        activity = self._activity(window)
        self._recent.append((window, activity))
        if self._segments and not self._segments[-1].has_ended:
            self._extend(self._segments[-1], window, activity)
        elif self._clock < self._skips_until:  # skip the rest of an utterance after an error
            if activity.is_visitor:
                self._skips_until = self._clock + _UTTERANCE_GAP_SECONDS
        elif len(self._recent) > 1 and activity.is_visitor and self._recent[-2][1].is_visitor:
            self._segments.append(self._new_segment())
        elif not self._segments:
            self._voice.forget_peak()

    def _activity(self, window: bytes) -> Activity:
        is_echo = not self._is_manual and self._echo.hear(window)
        activity = self._voice.hear(window, is_echo=is_echo, is_replying=self._reply is not None)
        if activity.is_speech:
            self._last_speech_at = self._clock
        if self._is_manual:
            return activity._replace(is_visitor=self._clock < self._button_up_at)
        return activity

    def _new_segment(self) -> Segment:
        reply = self._reply or ReplyState(self._clock)
        lead_in = [*self._recent][-_LEAD_IN_AFTER_ECHO if self._echo.is_expected else 0 :]
        audio = b"".join(window for window, _ in lead_in)
        # The first windows may have been too quiet to count as the visitor's.
        onset = max(2, sum(activity.is_speech for _, activity in lead_in[-4:]))
        unplayed = reply.written_seconds - reply.played_seconds
        was_asked = unplayed < _AFTER_QUESTION_SECONDS and _ENDS_BY_ASKING.search(self._agent_words)
        is_over = unplayed < _AFTER_STATEMENT_SECONDS and _ENDS_SENTENCE.search(self._agent_words)
        played, soon = reply.played_seconds, reply.played_seconds + _AFTER_STATEMENT_SECONDS
        is_in_reply = self._reply is not None and not (was_asked or is_over or self._is_manual)
        may_answer = is_in_reply and reply.asks_between(played - _EARLY_ANSWER_SECONDS, soon)
        unheard = len(reply.text_between(played + _AFTER_QUESTION_SECONDS, math.inf))
        segment = Segment(
            self._project,
            Transcription(self._recognisers, audio, on_result=self._step),
            started_at=self._clock - onset * WINDOW_SECONDS,
            last_voice_at=self._clock,
            levels=[activity.level for _, activity in lead_in if activity.is_speech],
            cuts_in=is_in_reply and not may_answer,
            asked=question_in(self._agent_words[: -unheard or None]),
            continues=reply.question if reply.played_seconds <= _CONTINUATION_SECONDS else None,
            is_deferred=reply.is_protected and not self._is_manual,
            pauses_agent=self._is_manual or not reply.is_audible,
        )
        if may_answer:
            reply.answerable[segment] = soon
        return segment

    def _extend(self, segment: Segment, window: bytes, activity: Activity) -> None:
        if activity.is_visitor and segment.transcription.is_done:
            self._emit(events.WentOn())
        segment.add(window, activity, self._clock)
        length = segment.last_voice_at - segment.started_at
        quiet = self._clock - segment.last_voice_at
        if segment.started_at < self._turn_deadline() <= self._clock:
            if self._clock - self._last_speech_at > _NOISY_SECONDS:
                self._button_up_at = -math.inf  # the release message was probably lost
            self._recent.clear()  # or the next utterance would repeat the last word
            segment.end()
        elif self._is_manual:
            if quiet:
                segment.end()
        elif self._is_echo(length, quiet):
            log.debug("ignoring the agent's own voice")
            self._drop(segment)
        elif quiet >= min(_UTTERANCE_GAP_SECONDS, self._waiting.waits.shortest):
            segment.end()
        elif length >= (_ECHO_CHECK_SECONDS if self._echo.is_plausible else _BARGE_IN_SECONDS):
            segment.pauses_agent = True

    def _is_echo(self, length: float, quiet: float) -> bool:
        if length < _BARGE_IN_SECONDS:  # too short to compare, and shorter than any word
            return self._echo.is_expected and quiet > WINDOW_SECONDS
        return not quiet and self._echo.find(length)

    def _turn_deadline(self) -> float:
        """The time at which the turn is answered, even if the speech continues."""
        return self._segments[0].started_at + self._waiting.waits.longest_turn

    def _drop_empty_segments(self) -> None:
        for segment in [*self._segments]:
            if segment.has_ended and segment.transcription.is_done:
                if self._is_missed_speech(segment):
                    log.warning("the recogniser gave no words for clear speech")
                    self._has_missed_speech = True
                    self._give_up(was_listening=True)
                elif segment.transcription.text is not None and not segment.words:
                    self._drop(segment)
                elif not segment.words and segment in self._active_segments():
                    self._give_up(was_listening=True)
                    return

    def _is_missed_speech(self, segment: Segment) -> bool:
        """Whether lone, clear speech got an empty transcript. At most once between two turns."""
        return (
            segment.transcription.text == ""
            and self._segments == [segment]
            and not (self._reply or segment.cuts_in or self._has_missed_speech)
            and len(segment.levels) * WINDOW_SECONDS >= _SURE_SPEECH_SECONDS
            and self._clock - self._last_speech_at >= _SURE_SILENCE_SECONDS  # so it is no crowd
        )

    def _hold_early_answers(self) -> None:
        if reply := self._reply:
            for segment in reply.answerable.keys() & self._segments:
                is_known = segment.has_ended and segment.transcription.is_done
                if is_known and is_acknowledgement(segment.words):
                    reply.early_answer = segment
                    self._drop(segment)

    def _take_early_answer(self, reply: ReplyState) -> None:
        """Treats it as said just now, unless it could then pass for a yes to a later question."""
        answer = reply.early_answer
        if answer and not reply.asks_between(reply.answerable[answer], math.inf):
            ended_at = self._segments[0].started_at if self._segments else self._clock
            answer.started_at += ended_at - answer.last_voice_at
            answer.last_voice_at, answer.last_voice_loop_time = ended_at, now()
            answer.is_deferred = True
            self._segments.insert(0, answer)

    def _yield_to_visitor(self) -> None:
        """Stops the reply once the visitor's words are known. Reopens a just-answered turn."""
        spoken = [each for each in self._active_segments() if each.words]
        if self._reply and any(each.has_ended and each.transcription.is_done for each in spoken):
            question = self._reply.question if self._reply.question is spoken[0].continues else None
            self._segments[:0] = question.segments if question else ()
            self._take_early_answer(self._reply)
            self._interrupt(continues_turn=question is not None)

    def _judge_turn(self) -> None:
        """Prepares a reply partway through the wait, and ends the turn when the wait is over."""
        deadline = self._turn_deadline()
        segments = [segment for segment in self._segments if segment.started_at < deadline]
        turn = SpokenTurn(tuple(segment for segment in segments if segment.words))
        if not (turn.segments and all(segment.transcription.is_done for segment in segments)):
            return
        last, is_forced = turn.segments[-1], self._is_manual or self._clock >= deadline
        quiet = self._clock - last.last_voice_at
        pauses = turn.pauses(only_misleading=True)
        wait = 0 if is_forced else self._waiting.before_answering(self._odds(turn), pauses)
        if quiet >= max(_PREPARE_SECONDS, _PREPARE_SHARE * wait) and turn.text != self._prepared:
            self._prepared = turn.text
            self._emit(turn.as_event(events.LikelyTurn))
        if quiet >= wait and segments[-1].has_ended:
            self._finish(turn, self._verdict(turn, wait, is_overlong=self._clock >= deadline))

    def _odds(self, turn: SpokenTurn) -> float:
        first, last = turn.segments[0], turn.segments[-1]
        if self._judged[0] != last.last_voice_at:
            odds = self._model.odds(turn.text, last.transcription.audio, first.asked)
            self._judged, last.sounded_finished = (last.last_voice_at, odds), odds > 0
        return self._judged[1]

    def _verdict(self, turn: SpokenTurn, wait: float, *, is_overlong: bool) -> events.Verdict:
        if is_overlong or self._is_manual:
            return events.Verdict("length" if is_overlong else "button")
        odds, quiet = self._odds(turn), self._clock - turn.segments[-1].last_voice_at
        is_dictated = self._model.odds_of_dictation(turn.text, turn.segments[0].asked) is not None
        reason: WaitReason = "dictation" if is_dictated else "words"
        if quiet > wait + 2 * WINDOW_SECONDS:
            reason = "recognition"
        elif wait > Waiting(self._waiting.waits).before_answering(odds):
            reason = "pauses"
        return events.Verdict(reason, wait, chance=1 / (1 + math.exp(-odds)))

    def _finish(self, turn: SpokenTurn, verdict: events.Verdict) -> None:
        last, is_overlong = turn.segments[-1], verdict.reason == "length"
        if is_overlong:
            self._tools_at = self._clock + self._waiting.waits.longest
        elif not self._is_manual:
            wait = self._waiting.before_tools(self._odds(turn), turn.pauses())
            self._tools_at = max(self._tools_at, last.last_voice_at + wait)
            # Dictation is not their usual pace.
            if self._model.odds_of_dictation(turn.text, turn.segments[0].asked) is None:
                self._waiting.note_turn(turn.pauses(), turn.pauses(only_misleading=True))
        self._voice.learn([level for segment in turn.segments for level in segment.levels])
        self._segments = [segment for segment in self._segments if segment not in turn.segments]
        self._caption, self._has_missed_speech, self.last_word_at = "", False, last.last_voice_at
        self._emit(turn.as_event(events.FinishedTurn, verdict))
        if is_overlong:  # the sound may be a television, which would never let the agent speak
            self._await_reply(
                ReplyState(self._clock, protected_seconds=math.inf, answers_part=True)
            )
        else:
            self._await_reply(ReplyState(self._clock, question=turn))

    def _await_reply(self, reply: ReplyState) -> None:
        self._reply, self._agent_words, self._prepared = reply, "", ""
        for segment in self._segments:
            segment.is_deferred = True

    def _interrupt(self, *, continues_turn: bool = False) -> None:
        self._reply, self._agent_words, self._prepared = None, "", ""
        self._tools_at = self._clock + _HANDOVER_SECONDS
        self._emit(events.Interruption(continues_turn))

    def _drop(self, segment: Segment) -> None:
        segment.transcription.cancel()
        self._segments.remove(segment)
        if not self._segments:
            self._emit(events.Ignored())

    def _give_up(self, *, was_listening: bool) -> None:
        """Drops all speech after an error. The reply stops too, in case the words were "stop"."""
        for segment in [*self._segments]:
            self._drop(segment)
        if was_listening:
            self._interrupt()
            self._emit(events.NotUnderstood())

    def _active_segments(self) -> list[Segment]:
        """The segments that do not have to wait for the reply to end."""
        reply = self._reply
        return [
            each
            for each in self._segments
            if not (reply and each.is_deferred and (reply.is_protected or not each.has_ended))
        ]

    def _show_caption(self) -> None:
        if (text := " ".join(each.words for each in self._segments if each.words)) != self._caption:
            self._caption = text
            self._emit(events.Caption(text))

    def _emit(self, event: events.Event) -> None:
        self.events.put_nowait(event)


def _windows(waiting: bytearray, audio: bytes) -> Iterator[bytes]:
    """Adds `audio` to `waiting`, and takes whole windows out of it."""
    waiting += audio
    while len(waiting) >= _WINDOW_BYTES:
        yield bytes(waiting[:_WINDOW_BYTES])
        del waiting[:_WINDOW_BYTES]
