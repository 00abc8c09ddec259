"""Starts and stops the agent's speech, as the listener's events and the visitor's text ask."""

import asyncio
import logging

from model_layer import Image, Message, ToolCall
from model_layer.failover.live_attempt import LiveAttempt
from model_layer.request import SpokenQuestion
from model_layer.tasks import TaskSet

from .. import logs
from ..conversation import events
from ..conversation.conversation import Conversation
from ..conversation.pictures import count_notes
from ..conversation.turn import Source, Turn
from ..listening import events as heard
from ..listening.listener import Listener
from ..listening.silence import SilenceWatch
from ..speaking.speaker import Words
from ..storage.schema import Step
from ..storage.timeline import Timeline, step_of_run
from ..text import phrases
from ..tools import RESERVED_NAMES
from .player import Player, Speech
from .polling import until
from .responder import Responder

log = logging.getLogger(__name__)

_RESENDING_SECONDS = 3.0


class _EarlyReply:
    """A reply that is made, but not played, while the visitor may still go on."""

    def __init__(self, turn: Turn, speech: Speech) -> None:
        self.turn, self.speech = turn, speech
        self._follows = turn.conversation.history[-1:]

    def fits(self, question: str) -> bool:
        conversation = self.turn.conversation
        has_news = conversation.history[-1:] != self._follows or conversation.arriving_pictures
        return self.turn.question == Message.user(question) and not has_news


class VoiceAgent:
    def __init__(
        self, conversation: Conversation, listener: Listener, responder: Responder, player: Player
    ) -> None:
        self.conversation, self.listener, self.player = conversation, listener, player
        self.is_on_hold = False
        """True while a person has the call, or has been asked to take it."""
        self.is_leaving = False
        self.spoken_turns = 0
        self.silence = SilenceWatch(lambda: self.is_quiet or not self.is_idle(), self._check_in)
        self._responder, self._emit = responder, conversation.events.emit
        self._hearing: Turn | None = None  # the turn that the visitor may still be speaking
        self._early: _EarlyReply | None = None
        self._last_heard: Turn | None = None
        self._playing: dict[Turn, Speech] = {}
        self._recognitions: list[Step] = []
        self._ignored_recognitions: list[Step] = []
        self._closing = TaskSet()
        conversation.events.subscribe(self._tell_listener)

    @property
    def is_quiet(self) -> bool:
        """Whether the visitor's turns are only written down, and not answered."""
        return self.is_on_hold or self.is_leaving

    def is_idle(self) -> bool:
        return self.listener.is_idle and not self.player.is_busy

    async def until_idle(self) -> None:
        await until(self.is_idle)

    async def take_turns(self) -> None:
        """Acts on the listener's events. Runs for the whole call."""
        while True:
            event = await self.listener.events.get()
            try:
                self._act_on(event)
            except Exception:
                log.exception("could not take a turn")
                self.say_phrase(phrases.NOT_HEARD)

    async def begin(self, *, is_first: bool = False) -> None:
        """Greets a new visitor, or answers the question that an earlier agent left open."""
        conversation = self.conversation
        self._emit(events.Began(conversation.history))
        conversation.drop_old_proposal()
        if proposal := conversation.state.proposal:
            self._emit(events.Proposed(proposal))
        is_first |= not (conversation.history or self.is_quiet)
        if greeting := conversation.take_tool_reply() or (is_first and conversation.greeting):
            self.listener.protect_reply()
            await self.say(greeting).ended.wait()
        elif await self._has_open_question() and not (self.is_quiet or self.player.is_busy):
            (turn := self._new_turn("agent")).confirmed.set()
            await self._play(Speech(self._responder.answer(turn)), turn).ended.wait()

    async def ask_to_repeat(self, turns_before: int = 0) -> None:
        """After a takeover or a dropout, unless a spoken turn has been heard since."""
        await self.until_idle()
        if self.spoken_turns == turns_before and not self.is_quiet:
            self.say_phrase(phrases.LOST_YOU)

    def greet_again(self) -> None:
        """Repeats the greeting for a visitor whose browser had blocked the sound."""
        greeting, history = self.conversation.greeting, self.conversation.history
        if greeting and all(message.role != "user" for message in history):
            self.player.stop()
            self._play(Speech(self._responder.say(greeting, Timeline("agent", ""))))

    def take_typed(self, message: Message, *, needs_answer: bool = True) -> None:
        (turn := self._new_turn("text")).ask(message)
        turn.confirm()
        self.silence.note_visitor()
        if needs_answer and not self.is_quiet:
            self.listener.protect_reply()
            self._play(Speech(self._responder.answer(turn)), turn)
        else:
            self._close(turn)

    def say(self, text: str, *, is_operators: bool = False) -> Speech:
        """Says these words, and keeps them in the history."""
        turn = self._new_turn("agent")
        turn.timeline.facts.operator_text = text if is_operators else None
        return self._play(Speech(self._responder.say(text, turn.timeline)), turn)

    def say_phrase(self, phrase: phrases.Phrase) -> Speech:
        """Says a stock phrase, but keeps it out of the history, or the model would copy it."""
        words = self.conversation.words_for(phrase)
        speech = self._play(Speech(self._responder.say(words, Timeline("agent", ""))))
        self._keep_yes_clear_after(phrase)
        return speech

    def note_recognition(self, attempt: LiveAttempt) -> None:
        self._recognitions.append(step_of_run("stt", attempt))

    async def aclose(self) -> None:
        """Returns once every turn is recorded, which is after its tools have finished."""
        self._drop_unfinished_turn()
        self.player.close()
        await self._closing.wait()

    def _keep_yes_clear_after(self, phrase: phrases.Phrase) -> None:
        """An "okay" to a stock phrase must not count as the answer to an open proposal."""
        state = self.conversation.state
        if not state.proposal or state.proposal.answers_in(self.conversation.history) is None:
            return
        if phrase in (phrases.LOST_YOU, phrases.NOT_HEARD):
            self._play(Speech(self._responder.say(state.proposal.sentence, Timeline("agent", ""))))
        else:
            state.proposal.was_heard = False
            state.save()

    async def _check_in(self, phrase: phrases.Phrase) -> None:
        await self.say_phrase(phrase).ended.wait()

    def _act_on(self, event: heard.Event) -> None:
        match event:
            case heard.Pause():
                self.player.pause()
            case heard.Resume():
                self.player.resume()
            case heard.Interruption(continues_turn=True) if self._last_heard:
                self._take_back(self._last_heard)
            case heard.Interruption():
                self.player.stop()
            case heard.Caption(text=""):
                self._emit(events.Notice("withdrawn"))
            case heard.Caption(text):
                self._emit(events.Caption("visitor", text))
            case heard.LikelyTurn():
                turn = self._hear(event)
                if self._responder.may_answer_early and not self.is_quiet:
                    self._early = _EarlyReply(turn, Speech(self._responder.answer(turn)))
            case heard.FinishedTurn():
                self._answer_spoken(event)
            case heard.WentOn():
                self._note_wrong_guess()
            case heard.Ignored():
                self._drop_unfinished_turn()
                self._ignored_recognitions, self._recognitions = self._recognitions, []
            case heard.NotUnderstood():
                self._record_unheard()
                if not self.is_quiet:
                    self.say_phrase(phrases.NOT_HEARD)

    def _hear(self, words: heard.VisitorWords) -> Turn:
        """Gives the turn its latest words. A reply to earlier words is dropped."""
        self._drop_early_reply()
        turn = self._hearing = self._hearing or self._new_turn("speech")
        turn.ask(Message.user(words.text), words.ended_at)
        turn.came_early, turn.spoken = words.came_early, SpokenQuestion(words.text, words.audio)
        self._give_recognitions(turn)
        return turn

    def _answer_spoken(self, words: heard.FinishedTurn) -> None:
        self.player.stop()
        if (early := self._early) and early.fits(words.text) and not self.is_quiet:
            turn, speech, self._early = early.turn, early.speech, None
            self._give_recognitions(turn)
        else:
            turn, speech = self._hear(words), None
        self._hearing = self._last_heard = None
        self._emit(events.Caption("visitor", words.text, is_last=True))
        facts, verdict = turn.timeline.facts, words.verdict
        facts.speech_seconds = words.seconds
        if verdict:
            facts.wait_reason, facts.planned_wait = verdict.reason, verdict.wait
            facts.finished_chance = verdict.chance
        turn.confirm()
        self.silence.note_visitor()
        if self.is_quiet:
            self.listener.skip_reply()
            self._close(turn)
        else:
            self.spoken_turns += 1
            self._last_heard = turn
            self._play(speech or Speech(self._responder.answer(turn)), turn)

    def _take_back(self, turn: Turn) -> None:
        """Stops the reply, and removes both it and its question, which was unfinished."""
        if speech := self._playing.pop(turn, None):
            speech.on_end = lambda: None
        self.player.stop()
        turn.take_back()
        self._hearing, self._last_heard = None if turn.is_finished else turn, None

    def _restart(self, turn: Turn, calls: Message) -> None:
        """Stops the words that the model wrote before a proposal, and goes on from its calls."""
        if self._early and self._early.turn is turn:
            self._drop_early_reply()
            turn.restart(calls, heard="")
            self._early = _EarlyReply(turn, Speech(self._responder.answer(turn)))
        else:
            turn.restart(calls, (earlier := self._playing[turn]).heard)
            self._play(Speech(self._responder.answer(turn)), turn)
            earlier.on_end = lambda: None
            self.player.skip(earlier)

    def _drop_early_reply(self) -> None:
        if self._early:
            self._early.speech.tasks.cancel()
            self._closing.start(self._early.speech.tasks.wait())
            self._early = None

    def _drop_unfinished_turn(self) -> None:
        """It is recorded all the same, since its requests have a cost."""
        if turn := self._hearing:
            speech, self._hearing = self._early.speech if self._early else None, None
            self._drop_early_reply()
            turn.finish(is_interrupted=True)
            self._close(turn, speech)

    def _new_turn(self, source: Source) -> Turn:
        async def before_tools(calls: Message) -> None:
            if turn.must_restart_for(calls):
                self._restart(turn, calls)
                await asyncio.Future()  # until this reply is cancelled
            await turn.confirmed.wait()
            # The built-in tools only read, so they need not wait for a correction.
            if any(call.name not in RESERVED_NAMES for call in calls.all(ToolCall)):
                await self.listener.until_tools_may_run()
                self.listener.keep_turn()

        turn = Turn(self.conversation, source, before_tools)
        logs.label(turn=turn.id)
        return turn

    def _play(self, speech: Speech, turn: Turn | None = None) -> Speech:
        def on_words(words: Words) -> None:
            if words.text:
                self.listener.note_agent_words(words.text, words.seconds)
            if turn:
                turn.announce()

        def on_end() -> None:
            if speech.is_interrupted and speech.heard:
                self._emit(events.Notice("interrupted"))
            if turn:
                del self._playing[turn]
                turn.finish(speech.kept, heard=speech.heard, is_interrupted=speech.is_interrupted)
                facts = turn.timeline.facts
                if facts.heard or facts.reply or facts.operator_text or turn.confirmed.is_set():
                    self._close(turn, speech)

        speech.on_words, speech.on_end = on_words, on_end
        if turn:
            speech.on_audible, self._playing[turn] = turn.note_audible, speech
        self.player.play(speech)
        return speech

    def _close(self, turn: Turn, speech: Speech | None = None) -> None:
        async def close() -> None:
            if speech:
                await speech.tasks.wait()  # so that the record has its cancelled requests
            await turn.close()

        self._closing.start(close())

    def _give_recognitions(self, turn: Turn) -> None:
        turn.timeline.add(*self._recognitions)
        self._recognitions, self._ignored_recognitions = [], []

    def _note_wrong_guess(self) -> None:
        """The visitor kept speaking, so the last transcript was of no use."""
        steps = [*(self._hearing.timeline.steps if self._hearing else ()), *self._recognitions]
        if used := [step for step in steps if step.stage == "stt" and not step.wasted]:
            used[-1].wasted = True

    def _record_unheard(self) -> None:
        turn = self._new_turn("speech")
        self._recognitions += self._ignored_recognitions
        starts = (step.started for step in self._recognitions)
        turn.timeline.origin = min(starts, default=turn.timeline.origin)
        turn.timeline.facts.unheard = True
        self._give_recognitions(turn)
        self._close(turn)

    async def _has_open_question(self) -> bool:
        """If it is about pictures, this waits for the page to send them again."""
        conversation = self.conversation
        pictures, words = count_notes(" ".join(each.text for each in conversation.open_questions))
        if not (words and conversation.is_reply_owed):  # a picture alone awaits its question
            return False
        await until(
            lambda: sum(len(each.all(Image)) for each in conversation.history) >= pictures,
            _RESENDING_SECONDS,
        )
        return conversation.is_reply_owed

    def _tell_listener(self, event: events.Event) -> None:
        if isinstance(event, events.ActivityChanged):
            is_replying, is_audible = event.activity != "listening", event.activity == "speaking"
            self.listener.note_agent(is_replying=is_replying, is_audible=is_audible)
