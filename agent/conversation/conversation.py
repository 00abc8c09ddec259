"""One conversation's history, in memory and in the store. `turn.py` decides what goes into it."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from model_layer import Image, Message, Request, Text, ToolCall, ToolResult
from model_layer.context_window import latest_turns
from model_layer.language import Language
from model_layer.messages import unanswered
from model_layer.redaction import redact, redact_error
from model_layer.tasks import TaskSet

from ..api import Action, Call, Card, End, HandOver, Say
from ..config.phone import phone_number
from ..config.settings import OnStart, Wording
from ..knowledge import Passage
from ..storage.conversations import Amend, NameVisitor, VisitorOf
from ..storage.database import or_default
from ..storage.leases import Lease, LeaseLostError
from ..storage.schema import visitor_keys
from ..storage.store import CallLog, WriteResult, Written, confirmed
from ..storage.timeline import Timeline
from ..text import phrases
from ..text.languages import detect
from ..text.templates import filled
from ..tools import run_on_start
from .assistant import Assistant
from .call_state import CallState, small_json
from .confirmation import Proposal
from .events import CallEvents, Event, HandoverChanged, Proposed, ToolAction, TurnRecorded
from .pictures import note_for, with_notes
from .reply_language import reply_language

UNKNOWN_RESULT = (
    "The tool was started, but its result is not known. "
    "It may or may not have taken effect. Tell the visitor so."
)
_LATE_RESULT_SECONDS = 8  # a turn waits this long for an earlier agent's tool
_PAUSES_BETWEEN_LOOKS = [0.25] * 32 + [5] * 60
_ARRIVING_SECONDS = 3  # and this long for a picture
_LONGEST_REASON = 500  # characters


class Conversation:
    def __init__(
        self,
        assistant: Assistant,
        log: CallLog,
        history: Sequence[Message] = (),
        lease: Lease | None = None,
    ) -> None:
        self.assistant, self.project, self.log = assistant, assistant.project, log
        self.history = list(history)
        """The latest turns, as many as a model can use. The store holds all of them."""
        self.events = CallEvents()
        self.events.subscribe(self._record)
        self.state = CallState(log, lease)
        self.running_tools = TaskSet(logs_failures=False)
        self.arriving_pictures = TaskSet()
        self.tool_reply = ""
        """The words that a tool gave as the reply, until they are taken."""
        self.cards_to_say: list[str] = []
        """The texts of cards that a telephone has not heard yet."""
        self.is_drilling = False
        self.time: datetime | None = None
        """The time that the model is told, if it is not the present."""
        self.lease_lost = asyncio.Event()
        """Set once the store has refused a write, because the conversation has a later owner."""
        self.language = self._first_language()
        """The language of the current turn, which the voice and the stock phrases use."""
        self._lease, self._store, self._session = lease, log.store, log.ticket.session
        self._in_room = log.kind == "room"
        self._notes: dict[Image, str] = {}
        self._late_results = TaskSet()
        self._history_write: Written | None = None
        self._record_write: Written | None = None
        self._has_stored = False

    @property
    def greeting(self) -> str:
        own = self.project.languages.get(self.language, Wording()).greeting
        if (greeting := self.project.greeting if own is None else own) is None:
            return self.words_for(phrases.GREETING)
        return filled(greeting, self.log.ticket.context)

    def words_for(self, phrase: phrases.Phrase) -> str:
        return self.project.words_for(phrase, self.language)

    async def start(self, *, runs_on_start: bool = True) -> None:
        """Reads the call's state. In a new call, it runs the project's `on-start`."""
        project, ticket = self.project, self.log.ticket
        if project.tools or project.mcp or project.on_start:
            await asyncio.gather(self.state.load(), self._recall_visitor())
            if project.on_start and self.state.context is None and runs_on_start:
                await self._run_on_start(project.on_start)
            ticket.context = ticket.context | (self.state.context or {})
        if ticket.far_number:
            self._name_visitor()

    async def _recall_visitor(self) -> None:
        """A ticket from a token, or from a record with no words, lacks the visitor's id."""
        ticket = self.log.ticket
        if not ticket.visitor_id and (ticket.is_in_token or ticket.takeovers):
            stored = self._store.read(VisitorOf(project=ticket.project, session=ticket.session))
            ticket.visitor_id = await or_default(stored, None)

    async def _run_on_start(self, on_start: OnStart) -> None:
        state, ticket = self.state, self.log.ticket
        actions: list[Action] = []
        call = self._call({}, actions.append)
        state.context = {}
        if await run_on_start(on_start, call):
            changed = {k: v for k, v in call.context.items() if ticket.context.get(k) != v}
            state.context = small_json(changed, "the context from on-start")
            state.values |= call.state
            if call.visitor not in (None, ticket.known_as):
                ticket.visitor_id = call.visitor
                self._name_visitor()
            for action in actions:
                self._note_action(action)
        state.save()

    def _name_visitor(self) -> None:
        ticket = self.log.ticket
        write = NameVisitor(
            project=ticket.project,
            session=ticket.session,
            visitor=ticket.visitor_id,
            keys=visitor_keys(ticket),
        )
        self._store.write(write)

    def call_for(self, turn_id: str) -> Call:
        """What the tools of a turn get."""
        loop = asyncio.get_running_loop()

        def on_action(action: Action) -> None:  # a blocking tool runs in a thread
            loop.call_soon_threadsafe(self._note_action, action)

        return self._call(self.state.values, on_action, f"{self._session} {turn_id}")

    def _call(
        self, state: dict[str, Any], on_action: Callable[[Action], None], idempotency_key: str = ""
    ) -> Call:
        ticket = self.log.ticket
        return Call(
            ticket.session,
            ticket.context,
            id=self.log.call,
            visitor=ticket.known_as,
            state=state,
            language=self.language,
            in_room=self._in_room,
            idempotency_key=idempotency_key,
            on_action=on_action,
            allowed=self._allowed_number,
        )

    def set_proposal(self, proposal: Proposal | None) -> None:
        self.state.proposal = proposal
        self.state.save()
        self.events.emit(Proposed(proposal))

    def drop_old_proposal(self) -> None:
        if (proposal := self.state.proposal) and proposal.answers_in(self.history) is None:
            self.set_proposal(None)

    def take_tool_reply(self) -> str:
        words, self.tool_reply = self.tool_reply, ""
        return words

    @property
    def open_questions(self) -> list[Message]:
        """What the visitor has said since the last answer."""
        return [each for each in unanswered(self.history) if each.role == "user"]

    @property
    def is_reply_owed(self) -> bool:
        """Whether the visitor spoke last, or only tools have run since."""
        if not self.open_questions:
            return False
        return self.history[-1].role != "assistant" or bool(self.history[-1].all(ToolCall))

    def has(self, message_id: str) -> bool:
        return any(each.id == message_id for each in self.history)

    def add(self, *messages: Message, removing: Sequence[Message] = ()) -> list[Message]:
        """Adds and stores messages, and returns them with ids. Pictures are never stored."""
        self._describe_pictures(messages)
        added = [replace(each, id=each.id or secrets.token_hex(12)) for each in messages]
        removed = [each.id for each in removing]
        self.history = [each for each in self.history if each.id not in removed] + added
        kept = [with_notes(message, self._notes) for message in added]
        self._history_write = written = self._store.append(
            self.project.id, self._session, kept, removing=removed, lease=self._lease
        )
        written.add_done_callback(self._note_written)
        return added

    def amend(self, message: Message) -> None:
        """Replaces the message that has the same id, even if there is a later owner by now."""
        self._replace(message)
        self._store.write(Amend(session=self._session, message=with_notes(message, self._notes)))

    def forget_pictures(self, pictures: Sequence[Image]) -> None:
        """Leaves only a note of each, so that later turns do not send it again."""
        if notes := {each: self._notes.pop(each) for each in pictures if each in self._notes}:
            self.history = [with_notes(message, notes) for message in self.history]

    async def request(self, unconfirmed: Sequence[Message]) -> tuple[Request, list[Passage]]:
        """The request for the next reply, and the knowledge passages that it holds."""
        await self.running_tools.wait()  # or the model might call them again
        await self._late_results.wait(_LATE_RESULT_SECONDS)
        await self.arriving_pictures.wait(_ARRIVING_SECONDS)
        self._describe_pictures(unconfirmed)
        self.history = latest_turns(reversed(self.history), self.assistant.largest_window)
        history, ticket = [*self.history, *unconfirmed], self.log.ticket
        self.language = reply_language(self.project, history).code or self.language
        request, passages = await self.assistant.request(
            history, ticket.context, ticket.timezone, self.state.values, self.time
        )
        return replace(request, session=self._session), passages

    async def wait_for_writes(self, seconds: float) -> None:
        if writes := [each for each in (self._history_write, self._record_write) if each]:
            await asyncio.wait(writes, timeout=seconds)

    async def stored(self, *, with_record: bool = False) -> bool:
        """Whether the history so far is stored. Raises `LeaseLostError` if it is refused."""
        writes = (self._history_write, self._record_write if with_record else None)
        result = await confirmed(*filter(None, writes))
        if result is WriteResult.REFUSED or self.lease_lost.is_set():
            raise LeaseLostError
        return result is WriteResult.STORED

    @property
    def is_lost(self) -> bool:
        """Whether every write has failed for good, as on a full disk."""
        last = self._history_write
        has_failed = last is None or (last.done() and last.result() is WriteResult.FAILED)
        return has_failed and not self._has_stored

    async def follow_late_results(self, *, are_expected: bool) -> None:
        """Looks for the results of tools that an earlier agent may still be running."""
        waiting = {each.id for each in unanswered(self.history) if _is_unknown(each)}
        if waiting and are_expected:
            self._late_results.start(asyncio.sleep(_LATE_RESULT_SECONDS))
        window = self.assistant.largest_window
        for pause in _PAUSES_BETWEEN_LOOKS:
            if not waiting:
                break
            await asyncio.sleep(pause)
            latest = self._store.history(self.project.id, self._session, window)
            for message in await or_default(latest, None) or ():
                if message.id in waiting and not _is_unknown(message):
                    waiting.remove(message.id)
                    self._replace(message)
        self._late_results.cancel()

    def _allowed_number(self, written: str) -> str:
        if phone_number(written) == self.project.handover.number:
            return phone_number(written)
        return self.project.phone.allowed(written)

    def _note_action(self, action: Action) -> None:
        if isinstance(action, Card) and self.log.ticket.phone:
            self.cards_to_say += filter(None, (action.title.strip(), action.text.strip()))
        match action:
            case HandOver(say="") if self._in_room:
                words = self.tool_reply or self.words_for(phrases.HANDING_OVER)
            case End(say=words) | HandOver(say=words) | Say(words):
                words = f"{self.tool_reply} {redact(words)}"
            case _:
                words = self.tool_reply
        self.tool_reply = words.strip()
        if isinstance(action, HandOver):
            action = replace(action, reason=redact_error(action.reason)[:_LONGEST_REASON])
        self.events.emit(ToolAction(action))

    def _first_language(self) -> Language:
        project, browser = self.project, self.log.ticket.language
        has_own_greeting = project.languages.get(browser or "", Wording()).greeting
        of_greeting = detect(filled(project.greeting or "", {}), project.languages)
        return (
            reply_language(project, self.history).code
            or (None if has_own_greeting else of_greeting)
            or browser
            or next(iter(project.languages))
        )

    def _replace(self, message: Message) -> None:
        self.history = [message if each.id == message.id else each for each in self.history]

    def _record(self, event: Event) -> None:
        match event:
            case TurnRecorded(record):
                self._record_write = self.log.keep(record)
            case HandoverChanged(state, reason):
                self.log.note_handover(state, reason)

    def _note_written(self, written: Written) -> None:
        self._has_stored |= written.result() is WriteResult.STORED
        if written.result() is WriteResult.REFUSED:
            self.lease_lost.set()

    def _describe_pictures(self, messages: Sequence[Message]) -> None:
        for image in (image for message in messages for image in message.all(Image)):
            if image not in self._notes:
                self._notes[image] = note_for(image)
                self.assistant.tasks.start(self._describe(image))

    async def _describe(self, image: Image) -> None:
        requests = Timeline("agent", primary="")  # it is no turn, but its cost counts
        summary = await self.assistant.describe(image, requests.trace)
        self.log.keep(requests.record().model_copy(update={"fallback": False}))
        bare, full = note_for(image), note_for(image, summary)
        if image in self._notes:
            self._notes[image] = full
        for message in self.history:
            if image in message.parts or bare in message.text:
                self.amend(_reworded(message, bare, full))


def unknown_results(calls: Message) -> Message:
    """Stands for the results while tools run. It stays only if their process dies."""
    results = (ToolResult(call.id, UNKNOWN_RESULT) for call in calls.all(ToolCall))
    return Message("tool", tuple(results), turn=calls.turn)


def _is_unknown(message: Message) -> bool:
    return any(result.text == UNKNOWN_RESULT for result in message.all(ToolResult))


def _reworded(message: Message, old: str, new: str) -> Message:
    parts = (Text(p.text.replace(old, new)) if isinstance(p, Text) else p for p in message.parts)
    return replace(message, parts=tuple(parts))
