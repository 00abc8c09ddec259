"""Transcribes one utterance through a chain of recognisers."""

import asyncio
from collections.abc import AsyncGenerator

from model_layer.failover.race import RaceLostError

from .chain import Chain, Link
from .interfaces import NoResultError, Recogniser, Utterance
from .patience import Hearing
from .special_tokens import without_tokens

_EMPTY_HEDGE_SECONDS = 0.7  # the late recogniser may still find words that its backup has missed


class Recognition:
    """A streaming recogniser starts while the visitor is speaking."""

    def __init__(self, chain: Chain[Recogniser], utterance: Utterance) -> None:
        self.utterance = utterance
        self.confidence: float | None = None
        """The confidence of the recogniser whose transcript was used, if it gave one."""
        self._chain = chain
        self._early_requests: dict[Link[Recogniser], asyncio.Task[str]] = {}
        self._may_be_noise, self._running = False, 0
        if (leader := chain.leader) and leader.service.streams:
            task = asyncio.create_task(leader.service.transcribe(utterance))
            # Read the exception, or asyncio would log it when the utterance is abandoned.
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
            self._early_requests[leader] = task

    @property
    def is_streaming(self) -> bool:
        return bool(self._early_requests)

    async def transcript(self) -> str | None:
        """The text of an utterance that has ended, or None if no recogniser answered."""
        if not self._chain.links:
            return None
        work = Hearing(self.utterance.seconds, [link.spec for link in self._early_requests])
        race = self._chain.race(self._chain.links, self._transcribe, work)
        try:
            texts = [text async for text in race]
        except RaceLostError:
            return "" if self._may_be_noise else None
        self.confidence = self.utterance.confidences.get(texts[-1])
        return without_tokens(texts[-1])

    def cancel(self) -> None:
        for task in self._early_requests.values():
            task.cancel()

    async def aclose(self) -> None:
        self.cancel()
        await asyncio.gather(*self._early_requests.values(), return_exceptions=True)

    async def _transcribe(self, link: Link[Recogniser]) -> AsyncGenerator[str, None]:
        begun = self._early_requests.pop(link, None)
        is_hedge = self._running > 0
        self._running += 1
        try:
            text = await (begun or link.service.transcribe(self.utterance))
        except NoResultError:
            self._may_be_noise = True
            raise
        finally:
            self._running -= 1
        if is_hedge and self._running and not without_tokens(text).strip():
            await asyncio.sleep(_EMPTY_HEDGE_SECONDS)
        yield text
