"""A stand-in for OpenAI's Realtime API as a voice, for tests only. It also serves chat."""

import base64
import re

from aiohttp import web
from openai.types.realtime import ResponseCreateEventParam
from pydantic import TypeAdapter

from .stand_in import StandIn, tone

_REQUEST = TypeAdapter(ResponseCreateEventParam)


class RealtimeStandIn(StandIn):
    def __init__(self):
        super().__init__()
        self.read, self.handshakes = [], []
        self.adds = ""
        """Words that it says after its text."""
        self.ending = {"status": "completed"}
        self.closes_after_each = False

    async def _serve(self, request):
        if not request.path.endswith("/realtime"):
            return await super()._serve(request)
        self.handshakes.append((request.query["model"], request.headers))
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"type": "session.created"})
        async for message in socket:
            asked = _REQUEST.validate_python(message.json(), extra="forbid")["response"]
            assert (asked["conversation"], asked["output_modalities"]) == ("none", ["audio"])
            self.read.append(text := re.search("<text>(.*)</text>", asked["instructions"])[1])
            audio = tone(0.02 * len(text))
            await socket.send_json({"type": "response.created"})
            for piece in (audio[:101], audio[101:]):
                delta = base64.b64encode(piece).decode()
                await socket.send_json({"type": "response.output_audio.delta", "delta": delta})
            said = {"type": "response.output_audio_transcript.delta", "delta": text + self.adds}
            await socket.send_json(said)
            await socket.send_json({"type": "response.done", "response": self.ending})
            if self.closes_after_each:
                await socket.close()
        return socket
