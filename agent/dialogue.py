"""One conversation's ledger, in a room or typed. It outlives interruptions, and so do its tools."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from model_layer import Image, Message, Request, Text, ToolCall, ToolResult

from .knowledge import Passage
from .mind import Mind
from .pictures import note_for, with_notes
from .storage.store import Store

_CUT_SHORT = "The tool was cut short, and may or may not have taken effect. Tell the visitor so."

Gate = Callable[[Message], Awaitable[Message]]
"""Waits until a message's tool calls may run, and gives the message as it should be kept."""


class Dialogue:
    def __init__(self, mind: Mind, store: Store, session: str, history: Sequence[Message]) -> None:
        self.session = session
        self.history = list(history)
        self._mind = mind
        self._store = store
        self._notes: dict[Image, str] = {}
        self._running_tools: set[asyncio.Task[Message]] = set()
        self._stored: asyncio.Future[None] | None = None

    @property
    def is_running_tools(self) -> bool:
        return bool(self._running_tools)

    def add(self, *messages: Message, replacing: int = 0) -> None:
        """Pictures stay in memory until they have been answered, and never reach the store."""
        self._take_notes(messages)
        self.history += messages
        kept = [with_notes(message, self._notes) for message in messages]
        self._stored = self._store.append(
            self._mind.project.id, self.session, kept, replacing=replacing
        )

    async def take_back_question(self) -> None:
        """Remove the visitor's last words, and any search for them. Pictures stay."""
        await self.tools_finished()
        spoken = (i for i, each in enumerate(self.history) if each.role != "tool" and each.text)
        place = max(spoken, default=None)
        if place is not None and self.history[place].role == "user":
            self.history, removed = self.history[:place], self.history[place:]
            self.add(*(each for each in removed[1:] if each.role == "user"), replacing=len(removed))

    def forget_pictures(self) -> None:
        if self._notes:
            self.history = [with_notes(message, self._notes) for message in self.history]
            self._notes.clear()

    def close_open_calls(self) -> None:
        """Those whose process died. With a result, even this one, none is run a second time."""
        if self.history and (calls := self.history[-1].all(ToolCall)):
            self.add(Message("tool", tuple(ToolResult(call.id, _CUT_SHORT) for call in calls)))

    async def stored(self) -> None:
        if self._stored:
            await asyncio.wait([self._stored])

    async def tools_finished(self) -> None:
        """An interrupted turn's tools must finish first, or the model would call them again."""
        if self._running_tools:
            await asyncio.wait(self._running_tools)

    async def request(
        self, unconfirmed: Sequence[Message], gate: Gate
    ) -> tuple[Request, list[Passage]]:
        self._take_notes(unconfirmed)
        request, passages = await self._mind.request([*self.history, *unconfirmed])

        async def around_tools(calls: Message, run: Callable[[], Awaitable[Message]]) -> Message:
            self.add(await gate(calls))
            self._running_tools.add(task := self._mind.see_through(self._remembered(run)))
            task.add_done_callback(self._running_tools.discard)
            return await asyncio.shield(task)

        return replace(request, around_tools=around_tools), passages

    async def _remembered(self, run: Callable[[], Awaitable[Message]]) -> Message:
        self.add(results := await run())
        return results

    def _take_notes(self, messages: Sequence[Message]) -> None:
        for image in (image for message in messages for image in message.all(Image)):
            if image not in self._notes:
                self._notes[image] = note_for(image)
                self._mind.see_through(self._summarise(image))

    async def _summarise(self, image: Image) -> None:
        bare, full = note_for(image), note_for(image, await self._mind.describe(image))
        if image in self._notes:
            self._notes[image] = full
        self.history = [_reworded(message, bare, full) for message in self.history]
        self._store.reword(self.session, bare, full)


def _reworded(message: Message, old: str, new: str) -> Message:
    parts = (Text(p.text.replace(old, new)) if isinstance(p, Text) else p for p in message.parts)
    return replace(message, parts=tuple(parts)) if old in message.text else message
