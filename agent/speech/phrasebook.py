"""The stock phrases, synthesized ahead of time and kept on disk for when no voice answers."""

import asyncio
import itertools
import logging
import os
from contextlib import suppress
from pathlib import Path

from model_layer import ModelError
from model_layer.language import Language
from model_layer.ledger import digest

from ..config import Project
from ..paths import data_dir
from ..phrases import PREPARED
from .chain import Chain
from .interfaces import Speaker
from .synthesis import audio_of, voices_for

log = logging.getLogger(__name__)

_SECONDS_A_PHRASE = 20


class Phrasebook:
    def __init__(self, project: Project, voices: Chain[Speaker]) -> None:
        self._voices = voices
        self._folder = data_dir() / "phrases" / digest(repr(project.tts))
        self._languages: list[Language] = [project.language] if project.language else ["en", "zh"]
        self._audio: dict[str, bytes] = {}
        for phrase, language in itertools.product(PREPARED, self._languages):
            for link in reversed(voices_for(voices.links, text := phrase[language], language)):
                with suppress(OSError):
                    self._audio[text] = self._path(link.spec, text).read_bytes()

    def audio(self, text: str) -> bytes | None:
        return self._audio.get(text)

    async def prepare(self, first: Language) -> None:
        """Record whatever no earlier call has."""
        languages = sorted(self._languages, key=lambda language: language != first)
        for phrase, language in itertools.product(PREPARED, languages):
            await self._record(phrase[language], language)

    async def _record(self, text: str, language: Language) -> None:
        """In the first voice that can. A backup's recording gives way once the primary is back."""
        for link in voices_for(self._voices.links, text, language):
            if (path := self._path(link.spec, text)).exists():
                return
            if self._voices.health[link.spec].illness:
                continue
            try:
                async with asyncio.timeout(_SECONDS_A_PHRASE):
                    audio = b"".join([samples async for samples in audio_of(link, text)])
            except (ModelError, TimeoutError) as error:
                log.debug("%s did not record a stock phrase: %r", link.spec, error)
                continue
            self._audio[text] = audio
            with suppress(OSError):  # it is still in memory
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                (draft := path.with_suffix(f".{os.getpid()}")).write_bytes(audio)
                draft.replace(path)
            return

    def _path(self, spec: str, text: str) -> Path:
        return self._folder / f"{digest(spec + text)}.pcm"
