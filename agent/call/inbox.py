"""What a visitor sends other than speech: typed text, pictures and the talk button."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from livekit import rtc
from livekit.agents import AgentSession, room_io
from pydantic import BaseModel, ValidationError

from model_layer import Image, Message

from .. import phrases
from ..dialogue import Dialogue
from ..errors import RefusedError
from ..listening.listener import Listener
from ..pictures import MAX_PICTURE_BYTES, checked_picture, too_large
from ..prompt import MAX_TEXT_CHARACTERS
from .journal import Journal
from .persona import Persona

log = logging.getLogger(__name__)

_UPLOAD_SECONDS = 30
_MOST_PICTURES = 4  # for one turn


class _Button(BaseModel):
    down: bool


class Inbox:
    def __init__(
        self,
        persona: Persona,
        dialogue: Dialogue,
        journal: Journal,
        listener: Listener,
        on_arrival: Callable[[], None],
    ) -> None:
        self._persona = persona
        self._dialogue = dialogue
        self._journal = journal
        self._listener = listener
        self._on_arrival = on_arrival
        self._uploads: set[asyncio.Task[None]] = set()

    async def answer_typed(
        self, session: AgentSession[None], typed: room_io.TextInputEvent
    ) -> None:
        if not (text := typed.text.strip()):
            return
        await session.interrupt()
        if self._uploads:  # the text may be about a picture that is still on its way
            await asyncio.wait(self._uploads)
        if len(text) > MAX_TEXT_CHARACTERS:
            self._persona.remark(phrases.TOO_LONG)
        else:
            self._journal.note_typing()
            self._listener.protect_reply()
            session.generate_reply(user_input=text)

    def receive_button(self, call: rtc.RpcInvocationData) -> str:
        try:
            self._listener.note_button(is_down=_Button.model_validate_json(call.payload).down)
        except ValidationError:
            raise rtc.RpcError(400, 'expected {"down": true} or {"down": false}') from None
        return ""

    def receive_picture(self, reader: rtc.ByteStreamReader, _sender: str) -> None:
        """It waits in the dialogue for whatever the visitor says or types next."""
        waiting = sum(len(message.all(Image)) for message in self._dialogue.history)
        has_room = waiting + len(self._uploads) < _MOST_PICTURES
        self._uploads.add(task := asyncio.create_task(self._take(reader, has_room)))
        task.add_done_callback(self._uploads.discard)
        self._on_arrival()

    async def _take(self, reader: rtc.ByteStreamReader, has_room: bool) -> None:
        data = bytearray()
        try:
            if not has_room:
                raise RefusedError("bad_image", f"a turn is limited to {_MOST_PICTURES} pictures")
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for chunk in reader:
                    data += chunk
                    if max(len(data), reader.info.size or 0) > MAX_PICTURE_BYTES:
                        raise too_large()
            picture = await asyncio.to_thread(checked_picture, bytes(data))
            self._dialogue.add(Message("user", (picture,)))
        except (RefusedError, TimeoutError, rtc.StreamError) as error:
            log.warning("refused a picture: %s", str(error) or "it took too long to arrive")
            with suppress(RuntimeError):  # the call has ended
                self._persona.remark(phrases.BAD_PICTURE)
        finally:
            reader.close()
