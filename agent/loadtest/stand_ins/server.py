"""Serves the stand-ins: a primary that can be made to fail, and a backup that never does."""

import asyncio
import io
import json
import time
from collections.abc import Callable

from aiohttp import web
from fastapi.sse import format_sse_event

from ...client.audio import decode_clip
from . import (
    FIRST_TOKEN_SECONDS,
    RECOGNITION_SECONDS,
    SLOW_SECONDS,
    SYNTHESIS_SECONDS,
    TOKEN_SECONDS,
    Condition,
    Faults,
    Service,
    Tally,
)
from .realtime import Realtime
from .replies import TOKEN, tone_for, usual_reply

_SPOKEN_KEPT = 50


class StandIns:
    def __init__(
        self,
        transcribe: Callable[[bytes], str],
        reply: Callable[[str], str] = usual_reply,
        speak: Callable[[str], bytes] = tone_for,
    ) -> None:
        self._text_of, self._reply_to, self._audio_of = transcribe, reply, speak
        self._conditions: dict[str, Condition] = {}
        self._realtime = {role: Realtime(transcribe, reply) for role in ("primary", "backup")}
        self._tally = Tally()
        self._slow_requests = 0

    def app(self) -> web.Application:
        app = web.Application(client_max_size=2**25)
        app.router.add_post("/{role}/v1/audio/transcriptions", self._transcribe)
        app.router.add_post("/{role}/v1/chat/completions", self._chat)
        app.router.add_post("/{role}/v1/audio/speech", self._speak)
        for role, service in self._realtime.items():
            app.router.add_get(f"/{role}/v1/realtime", service.serve)
        app.router.add_put("/faults", self._set_faults)
        app.router.add_put("/conditions/{service}", self._set_condition)
        app.router.add_get("/tally", self._report)
        return app

    async def _transcribe(self, request: web.Request) -> web.Response:
        upload = (await request.post())["file"]
        assert isinstance(upload, web.FileField)
        await self._admit(request, "stt")
        due = time.monotonic() + RECOGNITION_SECONDS
        text = self._text_of(decode_clip(io.BytesIO(upload.file.read())))
        await asyncio.sleep(due - time.monotonic())
        return web.json_response({"text": text})

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        messages = (await request.json())["messages"]
        await self._admit(request, "model")
        due = time.monotonic() + FIRST_TOKEN_SECONDS
        questions = [each["content"] for each in messages if each["role"] == "user"]
        tokens = TOKEN.findall(self._reply_to(str(questions[-1]) if questions else ""))
        usage = {"prompt_tokens": len(str(messages)) // 4, "completion_tokens": len(tokens)}
        usage["total_tokens"] = sum(usage.values())
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for number, token in enumerate(tokens):
            await asyncio.sleep(due + number * TOKEN_SECONDS - time.monotonic())
            await response.write(_event({"role": "assistant", "content": token}))
        await response.write(_event({}, "stop", usage) + format_sse_event(data_str="[DONE]"))
        return response

    async def _speak(self, request: web.Request) -> web.Response:
        text = (await request.json())["input"]
        self._tally.last_spoken = [*self._tally.last_spoken, text][-_SPOKEN_KEPT:]
        await self._admit(request, "tts")
        await asyncio.sleep(SYNTHESIS_SECONDS)
        return web.Response(body=self._audio_of(text), content_type="audio/pcm")

    async def _admit(self, request: web.Request, service: Service) -> None:
        """Count the request. If it is for the primary, apply the fault that is set."""
        self._tally.requests[service] += 1
        match self._conditions.get(service) if request.match_info["role"] == "primary" else None:
            case "break":
                raise web.HTTPInternalServerError(text="the stand-in is broken on purpose")
            case "throttle":
                raise web.HTTPTooManyRequests(
                    text="the stand-in is throttled on purpose", headers={"Retry-After": "2"}
                )
            case "hang":
                await asyncio.Event().wait()
            case "slow":
                self._slow_requests += 1
                if self._slow_requests % 10 == 1:
                    await asyncio.sleep(SLOW_SECONDS)

    async def _set_condition(self, request: web.Request) -> web.Response:
        self._conditions[request.match_info["service"]] = await request.json()
        return web.Response()

    async def _set_faults(self, request: web.Request) -> web.Response:
        self._realtime["primary"].faults = Faults.model_validate_json(await request.read())
        return web.Response()

    async def _report(self, _: web.Request) -> web.Response:
        return web.json_response(self._tally.model_dump())


def _event(delta: dict[str, str], finish: str | None = None, usage: object = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    chunk = {"id": "stand-in", "choices": [choice], "usage": usage}
    return format_sse_event(data_str=json.dumps(chunk))
