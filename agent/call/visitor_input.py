"""Receives what a visitor sends other than speech: typed text, pictures and button presses."""

import asyncio
import logging
from contextlib import suppress

from livekit import rtc
from pydantic import BaseModel, ValidationError

from model_layer import Image, Message
from model_layer.tasks import TaskSet

from ..conversation.pictures import MAX_PICTURE_BYTES, checked_picture, too_large
from ..errors import RefusedError
from ..rooms import topics
from ..text import phrases
from .typed_messages import TypedMessages
from .voice_agent import VoiceAgent

log = logging.getLogger(__name__)

_UPLOAD_SECONDS = 30
_MOST_PICTURES = 4  # for one turn


class _TalkButton(BaseModel):
    down: bool


class VisitorInput:
    def __init__(self, room: rtc.Room, agent: VoiceAgent) -> None:
        self._agent = agent
        self._uploads = TaskSet()
        self.typed = TypedMessages(agent, self._uploads)
        room.local_participant.register_rpc_method(topics.GREET_METHOD, self._on_sound_allowed)
        room.local_participant.register_rpc_method(topics.TALK_METHOD, self._on_talk_button)
        room.local_participant.register_rpc_method(topics.TYPING_METHOD, self._on_typing)
        room.register_byte_stream_handler(topics.PICTURE, self._on_picture)

    def _on_sound_allowed(self, _: rtc.RpcInvocationData) -> str:
        self._agent.greet_again()
        return ""

    def _on_typing(self, _: rtc.RpcInvocationData) -> str:
        self._agent.silence.note_visitor()
        return ""

    def _on_talk_button(self, call: rtc.RpcInvocationData) -> str:
        try:
            button = _TalkButton.model_validate_json(call.payload)
        except ValidationError:
            raise rtc.RpcError(400, 'expected {"down": true} or {"down": false}') from None
        self._agent.listener.note_button(is_down=button.down)
        return ""

    def _on_picture(self, reader: rtc.ByteStreamReader, _sender: str) -> None:
        """Adds the picture to the history, for the visitor's next spoken or typed turn."""
        waiting = sum(len(message.all(Image)) for message in self._agent.conversation.history)
        has_room = waiting + len(self._uploads) < _MOST_PICTURES
        self._uploads.start(self._read_picture(reader, has_room))
        self._agent.silence.note_visitor()

    async def _read_picture(self, reader: rtc.ByteStreamReader, has_room: bool) -> None:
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
            self._agent.conversation.add(Message("user", (picture,)))
        except (RefusedError, TimeoutError, rtc.StreamError) as error:
            log.warning("refused a picture: %s", str(error) or "it took too long to arrive")
            with suppress(RuntimeError):  # the call has ended
                self._agent.say_phrase(phrases.BAD_PICTURE)
        finally:
            reader.close()
