"""Stand-ins for four speech vendors, for tests only: loopback servers that speak their protocols.

They are written from the vendors' docs and plugins, and were never compared with the real services.
A word is 0.3 s of one sample value, so a server can tell what it has been sent.
"""

import asyncio
import base64
import json
from dataclasses import dataclass, field

import numpy as np
from aiohttp import WSMsgType, web

from .stand_in import StandIn, tone

KEY = "the-vendors-key"
RATE = 16_000
WORDS = ["a", "table", "for", "two", "please", "at", "seven", "um"]
NOISE = np.full(RATE // 2, 7, np.int16).tobytes()


def speech(text):
    values = [1000 + WORDS.index(word) for word in text.split()]
    return np.repeat(np.array(values, np.int16), int(0.3 * RATE)).tobytes()


@dataclass
class Connection:
    path: str
    query: dict
    messages: list = field(default_factory=list)
    heard: list = field(default_factory=list)
    """Every word of the session."""


class SpeechVendors(StandIn):
    def __init__(self):
        super().__init__()
        self.connections, self.violations, self.sockets = [], [], []
        self.is_deaf, self.delay = False, 0

    def drop_connections(self):
        for socket in self.sockets:
            self._run(socket.close(code=1011))

    async def _serve(self, request):
        if not any(value.endswith(KEY) for value in request.headers.values()):
            return web.json_response({"error": "invalid key"}, status=401)
        self.connections.append(connection := Connection(request.path, dict(request.query)))
        self.sockets.append(socket := web.WebSocketResponse())
        await socket.prepare(request)
        kind = next(kind for ending, kind in _ROUTES.items() if request.path.endswith(ending))
        protocol = kind(self, connection, socket)
        async for message in socket:
            if message.type is WSMsgType.BINARY:
                await protocol.hear(message.data)
            else:
                connection.messages.append(fields := json.loads(message.data))
                await protocol.read(fields)
        return socket


class _Protocol:
    def __init__(self, server, connection, socket):
        self.server, self.connection, self.socket = server, connection, socket

    async def send(self, message):
        if delay := self.server.delay:
            later = asyncio.get_running_loop().call_later
            later(
                delay,
                lambda: self.socket.closed or asyncio.create_task(self.socket.send_json(message)),
            )
        else:
            await self.socket.send_json(message)

    async def read(self, message):
        pass


class _Recogniser(_Protocol):
    silence_to_end = 1e9
    """Seconds of silence after which the vendor ends a turn by itself."""
    turn, last_value, position, last_word_at = (), 0, 0, 0

    async def hear(self, audio):
        samples, before = np.frombuffer(audio, np.int16), self.turn
        self.position += len(samples) / RATE
        for value in dict.fromkeys(samples.tolist()):
            if value >= 1000 and not self.server.is_deaf:
                self.last_word_at = self.position
                if value != self.last_value:
                    self.turn += (WORDS[value - 1000],)
                    self.connection.heard.append(self.turn[-1])
            self.last_value = value
        if self.turn != before:
            await self.interim(" ".join(self.turn), is_first=not before)
        elif self.turn and self.position - self.last_word_at >= self.patience():
            await self.end_turn()

    def patience(self):
        """A vendor that judges turns by their words waits 5 s after a hesitation."""
        return max(self.silence_to_end, 5 if self.turn[-1] == "um" else 0)

    async def end_turn(self):
        text, self.turn = " ".join(self.turn), ()
        await asyncio.sleep(0.05)
        await self.final(text)

    def words(self, text, key, scale=1):
        end = self.last_word_at * scale
        return [{key: word, "start": 0, "end": end, "confidence": 1} for word in text.split()]


class _Nova(_Recogniser):
    async def read(self, message):
        if message["type"] == "Finalize":
            await self.end_turn()

    async def interim(self, text, is_first):
        await self.final(text, is_final=False)

    async def final(self, text, is_final=True):
        heard = {"transcript": text, "confidence": 1, "words": self.words(text, "word")}
        flags = {"is_final": is_final, "speech_final": False, "metadata": {"request_id": "1"}}
        await self.send({"type": "Results", "channel": {"alternatives": [heard]}} | flags)


class _Flux(_Recogniser):
    silence_to_end = 0.5

    async def interim(self, text, is_first):
        await self.final(text, "StartOfTurn" if is_first else "Update")

    async def final(self, text, event="EndOfTurn"):
        heard = {"transcript": text, "words": self.words(text, "word")}
        await self.send(
            {"type": "TurnInfo", "event": event, "audio_window_end": self.position} | heard
        )


class _AssemblyAI(_Recogniser):
    silence_to_end = 1.2

    async def hear(self, audio):
        if not 0.05 <= len(audio) / 2 / RATE <= 1:
            self.server.violations.append(f"a chunk of {len(audio)} bytes")
        await super().hear(audio)

    async def read(self, message):
        if message["type"] == "ForceEndpoint" and self.turn:
            await self.end_turn()

    async def interim(self, text, is_first):
        await self.final(text, is_final=False)

    async def final(self, text, is_final=True):
        heard = {"transcript": text, "words": self.words(text, "text", 1000)}
        await self.send({"type": "Turn", "end_of_turn": is_final} | heard)


class _Scribe(_Recogniser):
    async def read(self, message):
        await self.hear(base64.b64decode(message["audio_base_64"]))
        if message["commit"]:
            await self.end_turn()

    async def interim(self, text, is_first):
        await self.send({"message_type": "partial_transcript", "text": text})

    async def final(self, text):
        for kind in ("committed_transcript", "committed_transcript_with_timestamps"):
            await self.send({"message_type": kind, "text": text})


class _Ink(_Recogniser):
    silence_to_end = 0.4

    async def interim(self, text, is_first):
        if is_first:
            await self.send({"type": "turn.start"})
        await self.send({"type": "turn.update", "transcript": text})

    async def final(self, text):
        await self.send({"type": "turn.end", "transcript": text})


def _encoded(text):
    return base64.b64encode(tone(0.02 * len(text.strip()))).decode()


class _Aura(_Protocol):
    async def read(self, message):
        if message["type"] == "Speak":
            await self.socket.send_bytes(tone(0.02 * len(message["text"])))
        elif message["type"] == "Flush":
            await self.send({"type": "Flushed"})


class _ElevenVoice(_Protocol):
    async def read(self, message):
        context = {"contextId": message["context_id"]}
        if audio := _encoded(message.get("text", "")):
            await self.send(context | {"audio": audio})
        if message.get("close_context"):
            await self.send(context | {"isFinal": True})


class _Sonic(_Protocol):
    async def read(self, message):
        context = {"context_id": message["context_id"]}
        if audio := _encoded(message.get("transcript", "")):
            await self.send(context | {"type": "chunk", "data": audio})
        if message.get("continue") is False:
            await self.send(context | {"type": "done", "done": True})


_ROUTES = {
    "/v1/listen": _Nova,
    "/v2/listen": _Flux,
    "/v3/ws": _AssemblyAI,
    "/speech-to-text/realtime": _Scribe,
    "/stt/turns/websocket": _Ink,
    "/v1/speak": _Aura,
    "/multi-stream-input": _ElevenVoice,
    "/tts/websocket": _Sonic,
}
