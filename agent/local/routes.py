"""The part of OpenAI's API that a voice agent uses."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Annotated, Literal

import anyio
import httpx
from fastapi import APIRouter, Depends, Form, Request, UploadFile
from fastapi.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from pydantic import BaseModel, Field

from agent.local import audio
from agent.local.catalog import CATALOG
from agent.local.errors import RequestError
from agent.local.shelf import Shelf
from model_layer.language import language_of

if TYPE_CHECKING:
    from agent.local.engines.llama import Llama
    from agent.local.engines.voice import Voice
    from agent.local.engines.whisper import Whisper

_DEFAULT_MAX_TOKENS = 256

router = APIRouter()


async def _shelf(request: Request) -> Shelf:
    shelf: Shelf = request.app.state.shelf
    return shelf


Models = Annotated[Shelf, Depends(_shelf)]


class Message(BaseModel, extra="allow"):
    role: str


class ChatRequest(BaseModel, extra="allow"):
    model: str
    messages: list[Message] = Field(min_length=1)
    tools: list[dict[str, object]] | None = None
    max_tokens: int | None = Field(None, gt=0)
    max_completion_tokens: int | None = Field(None, gt=0, exclude=True)


class SpeechRequest(BaseModel):
    model: str
    input: str = Field(max_length=4096)
    voice: str = "default"
    response_format: Literal["pcm", "wav"] = "wav"


@router.get("/healthz")
async def health(shelf: Models) -> dict[str, list[str]]:
    return {"models": shelf.loaded()}


@router.post("/v1/chat/completions")
async def chat(request: ChatRequest, shelf: Models) -> Response:
    llama: Llama = shelf.engine(request.model, "chat")
    limit = request.max_completion_tokens or request.max_tokens or _DEFAULT_MAX_TOKENS
    reply = await llama.complete(request.model_dump(exclude_unset=True) | {"max_tokens": limit})
    if reply.is_error:
        await reply.aread()
        error = reply.json()["error"]
        raise RequestError(error["message"], reply.status_code, error["type"])
    return StreamingResponse(_relay(reply), media_type=reply.headers["content-type"])


async def _relay(reply: httpx.Response) -> AsyncIterator[bytes]:
    try:
        async for chunk in reply.aiter_bytes():
            yield chunk
    finally:
        with anyio.CancelScope(shield=True):
            await reply.aclose()


@router.post("/v1/audio/transcriptions")
async def transcriptions(
    shelf: Models,
    file: UploadFile,
    model: Annotated[str, Form()],
    language: Annotated[str, Form()] = "",
    prompt: Annotated[str, Form()] = "",
    response_format: Annotated[Literal["json", "verbose_json", "text"], Form()] = "json",
) -> Response:
    whisper: Whisper = shelf.engine(model, "stt")
    without_region = language.lower().partition("-")[0]
    heard = await whisper.transcribe(await file.read(), without_region or None, prompt)
    if response_format == "text":
        return PlainTextResponse(heard.text)
    return JSONResponse({"text": heard.text, "language": heard.language})


@router.post("/v1/audio/speech")
async def speech(request: SpeechRequest, shelf: Models) -> Response:
    voice: Voice = shelf.engine(request.model, "tts")
    if CATALOG[request.model].english_only and language_of(request.input) == "zh":
        raise RequestError(f"{request.model} speaks only English. Use kokoro for Chinese.")
    sentences = voice.speak(request.input, request.voice)
    if request.response_format == "pcm":
        return StreamingResponse(sentences, media_type="audio/pcm")
    pcm = b"".join([sentence async for sentence in sentences])
    return Response(audio.to_wav(pcm), media_type="audio/wav")
