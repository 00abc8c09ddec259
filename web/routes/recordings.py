"""The routes that serve a call's recording."""

import logging
import re
from collections.abc import AsyncIterator
from itertools import pairwise
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from agent.storage.recordings.archive import PlaceError
from agent.storage.recordings.parts import PACKET_SECONDS

from ..context import Running
from ..staff import Viewer

log = logging.getLogger(__name__)


async def _naming_the_failure() -> AsyncIterator[None]:
    """Any other `StoreError` is reported as the database's."""
    try:
        yield
    except PlaceError as error:
        log.error("refusing a request, since %s", error)
        raise HTTPException(503, "the storage for recordings is down; try again") from None


router = APIRouter(tags=["operator"], dependencies=[Depends(_naming_the_failure)])

_MOST_PEAKS = 2000
_CHUNK_BYTES = 2**20
_RANGE = re.compile(r"bytes *= *([0-9]{0,18}) *- *([0-9]{0,18})", re.IGNORECASE)
_NO_RECORDING = "the call has no recording"
_PRIVATE = {"Cache-Control": "no-store"}  # or a browser would keep it after an erasure


class Waveform(BaseModel):
    seconds: float
    visitor: list[int] = Field(description="Evenly spaced peaks, from 0 to 255.")
    agent: list[int] = Field(description="Likewise, of the agent or a person who took over.")


@router.get(
    "/api/calls/{call}/audio",
    response_class=StreamingResponse,
    responses={200: {"content": {"audio/ogg": {}}}},
)
async def audio(
    call: str, viewer: Viewer, context: Running, wanted: Annotated[str, Header(alias="range")] = ""
) -> StreamingResponse:
    """Ogg Opus, which begins at the call's `audio_began`. The visitor is on the left."""
    await viewer.ticket_of(call)
    if not (found := await context.recordings.audio(call)):
        raise HTTPException(404, _NO_RECORDING)
    part = _byte_range(wanted, found.size)
    start, end = part or (0, found.size)
    await viewer.audit("listen", call)
    first = await context.recordings.read(found, start, min(end, start + _CHUNK_BYTES))

    async def chunks() -> AsyncIterator[bytes]:
        yield first  # it was read above, so that a failure still gets its status
        for at in range(start + _CHUNK_BYTES, end, _CHUNK_BYTES):
            yield await context.recordings.read(found, at, min(end, at + _CHUNK_BYTES))

    headers = _PRIVATE | {"Accept-Ranges": "bytes", "Content-Length": str(end - start)}
    if part:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{found.size}"
    return StreamingResponse(chunks(), 206 if part else 200, headers, "audio/ogg")


@router.get("/api/calls/{call}/waveform")
async def waveform(call: str, viewer: Viewer, context: Running, response: Response) -> Waveform:
    await viewer.ticket_of(call)
    if not (peaks := await context.recordings.peaks(call)):
        raise HTTPException(404, _NO_RECORDING)
    response.headers.update(_PRIVATE)
    seconds = round(len(peaks) // 2 * PACKET_SECONDS, 2)
    return Waveform(seconds=seconds, visitor=_fewer(peaks[0::2]), agent=_fewer(peaks[1::2]))


def _byte_range(header: str, size: int) -> tuple[int, int] | None:
    """None for the whole file, which HTTP allows for any header but one valid range."""
    if not ((found := _RANGE.fullmatch(header.strip())) and any(found.groups())):
        return None
    first, last = found.groups()
    if first and last and int(last) < int(first):
        return None
    start = int(first) if first else max(0, size - int(last))
    if start >= size:
        headers = {"Content-Range": f"bytes */{size}"}
        raise HTTPException(416, "the range is past the recording's end", headers)
    return start, min(size, int(last) + 1) if first and last else size


def _fewer(peaks: bytes) -> list[int]:
    count = min(len(peaks), _MOST_PEAKS)
    edges = [len(peaks) * number // count for number in range(count + 1)]
    return [max(peaks[start:end]) for start, end in pairwise(edges)]
