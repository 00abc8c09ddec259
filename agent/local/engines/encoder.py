"""Text to vectors, for search by meaning."""

from collections.abc import Sequence
from pathlib import Path

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from .runtime import SerialExecutor

_MOST_TOKENS = 256


class SentenceEncoder:
    def __init__(self, folder: Path) -> None:
        self._model = ctranslate2.Encoder(str(folder), inter_threads=2, intra_threads=1)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        self._tokenizer.no_padding()
        # Two queues, so that a visitor's question never waits for a document.
        self._questions, self._batches = SerialExecutor(), SerialExecutor()
        self._encode("Hello")  # The first run is slow.

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        executor = self._questions if len(texts) == 1 else self._batches
        return await executor.run(lambda: list(map(self._encode, texts)))

    def _encode(self, text: str) -> list[float]:
        output = self._model.forward_batch([self._tokenizer.encode(text).ids])
        mean = np.asarray(output.last_hidden_state)[0].mean(axis=0)
        return list((mean / np.linalg.norm(mean)).tolist())
