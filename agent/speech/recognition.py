"""Has one utterance written down by whichever recogniser of a chain can."""

import asyncio
from collections.abc import AsyncGenerator

from model_layer.failover.race import RaceLostError

from .chain import Chain, Link
from .interfaces import Recogniser, Utterance

_SECONDS_FOR_EACH_SECOND = 0.5  # a longer utterance is given longer


class Recognition:
    """Begins with the utterance, so that a streaming recogniser hears it as it is spoken."""

    def __init__(self, chain: Chain[Recogniser], utterance: Utterance) -> None:
        self.utterance = utterance
        self._chain = chain
        self._head_starts: dict[Link[Recogniser], asyncio.Task[str]] = {}
        leader = next((x for x in chain.links if not chain.health[x.spec].reason_to_rest), None)
        if leader and leader.service.streams:
            task = asyncio.create_task(leader.service.transcribe(utterance))
            # Nobody reads the failure of an utterance that is abandoned.
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
            self._head_starts[leader] = task

    @property
    def is_streaming(self) -> bool:
        return bool(self._head_starts)

    async def transcript(self) -> str | None:
        """For an utterance that has ended. None if no recogniser answered."""
        if not self._chain.links:
            return None
        extra = self.utterance.seconds * _SECONDS_FOR_EACH_SECOND
        race = self._chain.race(self._chain.links, self._hear, extra_seconds=extra)
        try:
            texts = [text async for text in race]
        except RaceLostError:
            return None
        return texts[-1]

    def cancel(self) -> None:
        for task in self._head_starts.values():
            task.cancel()

    async def aclose(self) -> None:
        self.cancel()
        await asyncio.gather(*self._head_starts.values(), return_exceptions=True)

    async def _hear(self, link: Link[Recogniser]) -> AsyncGenerator[str, None]:
        begun = self._head_starts.pop(link, None)
        yield await begun if begun else await link.service.transcribe(self.utterance)
