"""Speech from the local Kokoro voice, for sentences that nobody has recorded."""

from collections.abc import Iterable
from pathlib import Path

from agent.client.audio import trim_silence
from agent.loadtest.questions import Clip
from agent.paths import cache_dir
from model_layer.history import digest

from ..local_speech import local_client
from .dataset import Recording, unlabelled


def synthesized(texts: Iterable[str]) -> dict[str, Recording]:
    """A recording for each text. They are cached on disk, because each takes seconds to make."""
    paths = {text: _path(text) for text in texts}
    if missing := [text for text, path in paths.items() if not path.exists()]:
        with local_client(["kokoro"]) as client:
            for text in missing:
                body = {"model": "kokoro", "input": text, "response_format": "pcm"}
                audio = client.post("audio/speech", json=body).raise_for_status().content
                paths[text].parent.mkdir(parents=True, exist_ok=True)
                paths[text].write_bytes(trim_silence(audio, margin=0))
    return {
        text: unlabelled(Clip(path.stem, text, path.read_bytes())) for text, path in paths.items()
    }


def _path(text: str) -> Path:
    return cache_dir() / "benchmarks" / f"{digest(text)}.pcm"
