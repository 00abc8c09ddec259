"""Keeps, serves and erases recordings, in step with the database."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TypeVar

from model_layer.tasks import within

from ...config.recordings import is_place_known
from ...errors import first_line
from ..database import Database, StoreError
from ..schema import public_id
from . import labels, rows
from .files import Audio, CallFiles
from .parts import PACKET_SECONDS, Part
from .places import Place, configured_place, default_folder, unsent_parts
from .rows import State, Status

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_THREADS = 16
_QUICK_SECONDS, _SLOW_SECONDS = 10, 120
_ERASING_SECONDS = 3  # after this, the request is answered and the clean-up deletes the files
_MOST_LOOSE_PARTS = 100  # of a live call, so that playing it reads few files


class PlaceError(StoreError):
    """The folder or the bucket has failed, or does not answer."""


class Archive:
    """It has threads of its own, so that a place which hangs holds up nothing else."""

    def __init__(self, database: Database) -> None:
        self._database, self._threads = database, ThreadPoolExecutor(_THREADS)

    @cached_property
    def place(self) -> Place:
        return configured_place()

    async def add(self, call: str, part: Part, content: bytes) -> bool:
        """False if the call has been erased. Adding a part twice does no harm."""
        status, began = await self._status(call), part.first * PACKET_SECONDS
        if status.state is State.UNKNOWN:
            raise StoreError("the call of a recording is not stored yet")
        if status.state is State.ERASED:
            return False
        if status.began is None or began < status.began:
            await self._database.change(rows.note_audio, call, began)
            await self._label(call)
        await self._with_files(call, lambda files: files.add(part, content))
        return not await self._delete_if_erased(call)

    async def audio(self, call: str) -> Audio | None:
        if (began := (await self._status(call)).began) is None:
            return None
        return await self._with_files(call, lambda files: files.audio(began), _SLOW_SECONDS)

    async def read(self, audio: Audio, start: int, end: int) -> bytes:
        return await self._run(lambda: audio.read(start, end))

    async def peaks(self, call: str) -> bytes | None:
        if (began := (await self._status(call)).began) is None:
            return None
        return await self._with_files(call, lambda files: files.peaks(began), _SLOW_SECONDS)

    @asynccontextmanager
    async def erasing(self, session: str) -> AsyncIterator[None]:
        """Delete or forget the conversation in the block. Its recordings then go too."""
        calls = await self._database.report(rows.recorded_in, session)
        yield
        await self._delete_now(calls)
        await self.erase_lost(public_id(session))

    async def erase_lost(self, owner: str) -> None:
        """Erases a conversation's or a visitor's recordings whose records were set aside."""
        if calls := await self._database.report(labels.lost, lambda label: owner in label.owners):
            await self._database.change(rows.note_files, *calls)
            await self._delete_now(calls)

    async def delete_erased(self) -> None:
        """Deletes the files of the calls that retention or an erasure has taken."""
        for call in await self._database.report(rows.to_delete):
            await self._delete(call)

    async def join_parts(self) -> None:
        for call in await self._run(lambda: CallFiles.calls_with_loose_parts(self.place)):
            try:
                await self._join(call)
            finally:
                await self._delete_if_erased(call)

    async def add_missing_labels(self) -> None:
        if not self._database.is_shared:
            for call in await self._database.report(labels.without_label):
                await self._label(call)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _join(self, call: str) -> None:
        status = await self._status(call)
        if (began := status.began) is not None:
            most = _MOST_LOOSE_PARTS if status.state is State.LIVE else 0
            if await self._with_files(call, CallFiles.count_loose) > most:
                await self._with_files(call, lambda files: files.join(began), _SLOW_SECONDS)
                await self._database.change(rows.note_files, call)  # it may have expired meanwhile
                await self._label(call)  # its visitor may have been named since it began

    async def _label(self, call: str) -> None:
        if not self._database.is_shared:
            await self._database.report(labels.write, call)

    async def _delete_now(self, calls: list[str]) -> None:
        try:
            async with asyncio.timeout(_ERASING_SECONDS):
                for call in calls:
                    await self._delete(call)
        except (StoreError, TimeoutError) as error:
            log.error("an erased recording will be deleted later: %s", first_line(error))

    async def _delete_if_erased(self, call: str) -> bool:
        """Call it after each write, since an erasure may have passed that write."""
        if is_erased := (await self._status(call)).state is State.ERASED:
            await self._database.change(rows.note_files, call)  # in case the deletion fails
            await self._delete(call)
        return is_erased

    async def _delete(self, call: str) -> None:
        for folder in (unsent_parts(), default_folder()):  # the latter, from before a move
            await self._run(CallFiles(folder, call).delete)
        await self._with_files(call, CallFiles.delete, _SLOW_SECONDS)
        if is_place_known():
            await self._run(lambda: labels.delete(call))
            await self._database.change(rows.note_deleted, call)

    async def _status(self, call: str) -> Status:
        return await self._database.report(rows.status_of, call)

    async def _with_files(
        self, call: str, work: Callable[[CallFiles], Result], seconds: float = _QUICK_SECONDS
    ) -> Result:
        return await self._run(lambda: work(CallFiles(self.place, call)), seconds)

    async def _run(self, work: Callable[[], Result], seconds: float = _QUICK_SECONDS) -> Result:
        try:
            return await within(asyncio.wrap_future(self._threads.submit(work)), seconds)
        except OSError as error:  # a TimeoutError is one too
            raise PlaceError(f"the storage for recordings failed: {first_line(error)}") from None
