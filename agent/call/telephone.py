"""What a telephone call has that others lack: keys, and someone or something that answers."""

import asyncio
import re
from contextlib import suppress

from model_layer.failover import now
from model_layer.tasks import within

from ..conversation import events
from ..text.templates import filled
from .call import LiveCall
from .polling import until

_KEY_PAUSE_SECONDS = 2.5
_CHOICE_PAUSE_SECONDS = 0.8  # "1" agrees to a proposal, but "12" does not
_CHOICES = {"1": "Yes", "2": "No"}
_MOST_KEYS = 64

_HELLO_SECONDS = 1.5  # for whoever answers to speak first
_MACHINE_SECONDS = 6  # a person who answers does not go on for this long
_DOUBT_SECONDS = 20  # a machine that has paused may still give itself away until then
_QUIET_SECONDS, _LONGEST_ANNOUNCEMENT_SECONDS = 1.5, 60
_MACHINE_WORDS = re.compile(
    r"(?i)\b(?:(?:reached|forwarded to) .{0,40}(?:voice ?mail|mailbox)"
    r"|(?:after|at) the (?:tone|beep)"
    r"|(?<!\bi )(?<!\bto )(?:leave|record) (?:\w+ ){1,3}(?:message|name))\b"
    r"|[请請].{0,8}留言|提示音|[语語]音信箱|[您你]所?[拨撥]打的"
)


class Keys:
    """Digits become the caller's turn. It ends at `#`, or after a pause."""

    def __init__(self, call: LiveCall) -> None:
        self._call, self._pressed = call, ""
        self._ending: asyncio.TimerHandle | None = None

    def press(self, key: str) -> None:
        agent = self._call.agent
        if not re.fullmatch(r"[0-9*#A-D]", key) or agent.is_leaving:
            return
        if key == "#" and not self._pressed:  # a pause has ended those digits already
            return
        if self._ending:
            self._ending.cancel()
        agent.silence.note_visitor()
        agent.player.stop()
        self._pressed += key.strip("#")
        if key == "#" or len(self._pressed) == _MOST_KEYS:
            self._end_turn()
        else:
            pause = _CHOICE_PAUSE_SECONDS if self._choice else _KEY_PAUSE_SECONDS
            self._ending = asyncio.get_running_loop().call_later(pause, self._end_turn)

    @property
    def _choice(self) -> str | None:
        return _CHOICES.get(self._pressed) if self._call.conversation.state.proposal else None

    def _end_turn(self) -> None:
        text, self._pressed = self._choice or self._pressed, ""
        self._call.input.add_text(text)


async def greet_whoever_answered(call: LiveCall) -> None:
    """A person gets the greeting, after their own "Hello?". A machine gets the set message."""
    agent, listener = call.agent, call.listener
    answered_by = call.conversation.log.ticket.answered_by
    sounds_like_machine = asyncio.Event()

    def note_words(event: events.Event) -> None:
        match event:
            case events.Caption("visitor", text) if _MACHINE_WORDS.search(text):
                sounds_like_machine.set()

    if answered_by is None:
        call.conversation.events.subscribe(note_words)
        agent.is_on_hold = True
        await until(lambda: not listener.is_idle, _HELLO_SECONDS)
        has_paused = await until(lambda: listener.is_idle, _MACHINE_SECONDS)
        agent.is_on_hold = call.control.handover.is_active
        answered_by = None if has_paused and not sounds_like_machine.is_set() else "machine"
    if answered_by == "machine":
        await _leave_message(call)
        return

    async def watch_for_machine() -> None:
        with suppress(TimeoutError):
            await within(sounds_like_machine.wait(), _DOUBT_SECONDS)
            await _leave_message(call)

    call.tasks.start(watch_for_machine())
    await agent.begin(is_first=True)


async def _leave_message(call: LiveCall) -> None:
    agent, listener, conversation = call.agent, call.listener, call.conversation
    agent.is_leaving = True
    agent.player.stop()
    if not (message := conversation.project.phone.voicemail):
        await call.control.end("a machine answered")
        return
    if conversation.log.ticket.answered_by is None:  # a carrier waits for the beep itself
        ends_by = now() + _LONGEST_ANNOUNCEMENT_SECONDS
        while await until(lambda: not listener.is_idle, _QUIET_SECONDS):
            if not await until(lambda: listener.is_idle, ends_by - now()):
                break
    listener.protect_reply()
    await agent.say(filled(message, conversation.log.ticket.context)).ended.wait()
    await call.control.end("it left a voicemail")
