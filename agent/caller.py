"""A visitor without a browser: joins a real room, speaks or types, and listens."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlsplit

import httpx
from livekit import rtc

from model_layer.network import client_for

from . import topics
from .clips import SAMPLE_RATE
from .config.environment import setting
from .errors import SetupError
from .rooms import bypass_proxy_if_exempt

_FRAME_MS = 50  # half the CPU of 10 ms frames
_FRAME_SAMPLES = SAMPLE_RATE * _FRAME_MS // 1000
_PATIENCE_SECONDS = 60
_AUDIO_TAIL_SECONDS = 0.4  # audio trails its captions through the jitter buffer


@dataclass
class Exchange:
    """What came back since the caller last began to speak or type."""

    heard: str = ""
    """The agent's transcript of the caller."""
    reply: str = ""
    model: str | None = None
    fallback: bool = False
    audio: bytearray = field(default_factory=bytearray, repr=False)


class Caller:
    def __init__(self, session: str) -> None:
        self.session = session
        self.room = rtc.Room()
        self.exchange = Exchange()
        self._microphone = rtc.AudioSource(SAMPLE_RATE, 1, queue_size_ms=2 * _FRAME_MS)
        self._unplayed = bytearray()
        self._open_captions = 0
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def agent(self) -> rtc.RemoteParticipant | None:
        others = self.room.remote_participants.values()  # an avatar may be among them
        return next(
            (each for each in others if "lk.publish_on_behalf" not in each.attributes), None
        )

    async def say(self, clip: bytes) -> Exchange:
        self.play(clip)
        return await self.answer()

    async def type(self, text: str) -> Exchange:
        self.exchange = Exchange()
        await self.room.local_participant.send_text(text, topic="lk.chat")
        return await self.answer()

    async def show(self, picture: bytes) -> None:
        """It goes with whatever is said or typed next."""
        self.exchange = Exchange()
        participant = self.room.local_participant
        writer = await participant.stream_bytes(
            "picture", total_size=len(picture), topic=topics.PICTURE
        )
        await writer.write(picture)
        await writer.aclose()

    def play(self, clip: bytes) -> None:
        self.exchange = Exchange()
        self._unplayed += clip

    async def answer(self) -> Exchange:
        """Wait until the agent has said something and is listening again."""
        await self.until(lambda: not self._unplayed, "the clip to end", len(self._unplayed) / 2)
        await self.until(lambda: bool(self.exchange.reply) and self._idle, "an answer")
        await asyncio.sleep(_AUDIO_TAIL_SECONDS)
        return self.exchange

    async def until(self, holds: Callable[[], bool], what: str, extra_samples: float = 0) -> None:
        patience = _PATIENCE_SECONDS + extra_samples / SAMPLE_RATE
        for _ in range(int(patience * 1000 / _FRAME_MS)):
            if holds():
                return
            if not self.room.isconnected():
                raise SetupError(f"the call ended while waiting for {what}")
            await asyncio.sleep(_FRAME_MS / 1000)
        raise SetupError(f"gave up waiting for {what} after {patience:.0f}s")

    @property
    def _idle(self) -> bool:
        return not self._open_captions and self._attribute("lk.agent.state") == "listening"

    def _attribute(self, name: str) -> str | None:
        return self.agent.attributes.get(name) if self.agent else None

    async def _join(self, url: str, token: str) -> None:
        self.room.on("track_subscribed", lambda track, *_: self._spawn(self._record(track)))
        for topic, read in (("lk.transcription", self._caption), (topics.MODEL, self._label)):
            self._subscribe(topic, read)
        bypass_proxy_if_exempt(url)
        try:
            await self.room.connect(url, token)
        except rtc.ConnectError as error:
            raise SetupError(f"cannot join the room at {url}: {error}") from None
        track = rtc.LocalAudioTrack.create_audio_track("microphone", self._microphone)
        options = rtc.TrackPublishOptions(source=rtc.TrackSource.SOURCE_MICROPHONE)
        await self.room.local_participant.publish_track(track, options)
        self._spawn(self._keep_talking())
        await self.until(
            lambda: bool(self._attribute(topics.READY_ATTRIBUTE)) and self._idle, "the agent"
        )

    async def _leave(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.room.disconnect()
        await self._microphone.aclose()

    async def _keep_talking(self) -> None:
        """A microphone sends silence between clips; the agent needs it to hear that one ended."""
        size = 2 * _FRAME_SAMPLES
        while True:
            data = self._unplayed[:size].ljust(size, b"\0")
            del self._unplayed[:size]
            frame = rtc.AudioFrame(data, SAMPLE_RATE, 1, _FRAME_SAMPLES)
            capture = asyncio.ensure_future(self._microphone.capture_frame(frame))
            try:
                await asyncio.shield(capture)
            finally:
                await capture  # the native side complains of a frame that outlives the program

    async def _record(self, track: rtc.Track) -> None:
        stream = rtc.AudioStream(track, sample_rate=SAMPLE_RATE, frame_size_ms=_FRAME_MS)
        try:
            async for event in stream:
                self.exchange.audio += event.frame.data.cast("B")
        finally:
            await stream.aclose()

    async def _caption(self, reader: rtc.TextStreamReader, speaker: str) -> None:
        exchange = self.exchange
        if speaker == self.room.local_participant.identity:
            if (reader.info.attributes or {}).get("lk.transcription_final") == "true":
                text = await reader.read_all()
                exchange.heard = f"{exchange.heard} {text}".strip()
            return
        self._open_captions += 1
        try:
            text = await reader.read_all()
            exchange.reply = f"{exchange.reply} {text}".strip()
        finally:
            self._open_captions -= 1

    async def _label(self, reader: rtc.TextStreamReader, _: str) -> None:
        label = json.loads(await reader.read_all())
        self.exchange.model, self.exchange.fallback = label["model"], label["fallback"]

    def _subscribe(
        self, topic: str, read: Callable[[rtc.TextStreamReader, str], Coroutine[Any, Any, None]]
    ) -> None:
        self.room.register_text_stream_handler(topic, lambda *args: self._spawn(read(*args)))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


@asynccontextmanager
async def call(web_url: str, project: str, session: str | None = None) -> AsyncIterator[Caller]:
    """Get a room from the web server as the page does, and wait out the greeting."""
    admission = await _connect(web_url, project, session)
    caller = Caller(admission["session"])
    try:
        await caller._join(admission["url"], admission["token"])
        yield caller
    finally:
        await caller._leave()


async def _connect(web_url: str, project: str, session: str | None) -> dict[str, str]:
    body: Any = None
    with suppress(httpx.HTTPError, httpx.InvalidURL, ValueError):
        _ = urlsplit(web_url).port  # raises if out of range, which httpx does not check
        async with client_for(web_url, timeout=30) as http:
            path = f"api/run/{quote(project, safe='')}/connect"
            if token := setting("NEVERMUTE_OPERATOR_TOKEN"):
                http.headers["Authorization"] = f"Bearer {token}"
            body = (await http.post(path, json={"session": session})).json()
    match body:
        case {"url": str(), "token": str(), "session": str()}:
            return dict(body)
        case {"error": {"message": str(message)}}:
            raise SetupError(message)
    raise SetupError(f"no nevermute server answers at {web_url}; run `nevermute up`, or pass --url")
