"""Synthesizes the apologies in advance and keeps them on disk, for when every voice is down."""

import asyncio
import itertools
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from livekit.agents import utils

from model_layer import ModelError, TransientError
from model_layer.history import digest
from model_layer.language import Language

from ..config import Project
from ..paths import write_private
from ..speech_services.chain import Chain, Link
from ..speech_services.interfaces import Synthesizer
from ..speech_services.synthesis import audio_of, voices_for
from ..text.phrases import FOR_TELEPHONES, PREPARED
from .phrase_files import phrase_folder

log = logging.getLogger(__name__)

_SECONDS_A_PHRASE = 20
_LOOK_AGAIN_SECONDS = 0.05


class PhraseCache:
    def __init__(self, project: Project, voices: Chain[Synthesizer]) -> None:
        self._voices = voices
        self._folder = phrase_folder(project)
        self._languages, self.words_for = list(project.languages), project.words_for
        self._phrases = (*PREPARED, *FOR_TELEPHONES) if project.phone.is_set else PREPARED
        self._audio: dict[str, bytes] = {}
        for phrase, language in itertools.product(self._phrases, self._languages):
            text = self.words_for(phrase, language)
            for link in reversed(voices_for(voices.links, text, language)):
                with suppress(OSError):
                    self._audio[text] = self._path(link, text).read_bytes()

    def audio(self, text: str) -> bytes | None:
        return self._audio.get(text.strip())

    async def prepare(self, first: Language, is_idle: Callable[[], bool]) -> None:
        """Synthesizes the phrases that are not cached yet."""
        languages = sorted(self._languages, key=lambda language: language != first)
        for language, phrase in itertools.product(languages, self._phrases):
            await self._record(self.words_for(phrase, language), language, is_idle)

    async def _record(self, text: str, language: Language, is_idle: Callable[[], bool]) -> None:
        """Caches the phrase in the first voice that works. The primary's replaces a backup's."""
        links = voices_for(self._voices.links, text, language)
        for link in links:
            if (path := self._path(link, text)).exists():
                return
            if self._voices.health[link.spec].illness:
                continue
            try:
                if link.is_local:
                    audio = await self._while_idle(
                        link, text, is_idle, has_backup=link is not links[-1]
                    )
                else:
                    audio = await _whole(link, text)
            except (ModelError, TimeoutError) as error:
                log.debug("%s did not record a stock phrase: %r", link.spec, error)
                continue
            self._audio[text] = audio
            with suppress(OSError):  # it is still in memory
                write_private(path, audio)
            return

    async def _while_idle(
        self, link: Link[Synthesizer], text: str, is_idle: Callable[[], bool], *, has_backup: bool
    ) -> bytes:
        """Synthesizes only between turns, since a busy local voice would delay the answer."""
        while True:
            if has_backup and (illness := self._voices.health[link.spec].illness):
                raise TransientError(illness)
            if is_idle():
                recording = asyncio.create_task(_whole(link, text))
                try:
                    while is_idle():
                        await asyncio.wait([recording], timeout=_LOOK_AGAIN_SECONDS)
                        if recording.done():
                            return recording.result()
                finally:
                    await utils.aio.cancel_and_wait(recording)
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)

    def _path(self, link: Link[Synthesizer], text: str) -> Path:
        return self._folder / f"{digest(link.spec + link.voice + text)}.pcm"


async def _whole(link: Link[Synthesizer], text: str) -> bytes:
    async with asyncio.timeout(_SECONDS_A_PHRASE):
        return b"".join([samples async for samples in audio_of(link, text)])
