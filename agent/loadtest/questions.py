"""What the callers say: the user's own clips, or the few that come with the package."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from model_layer.language import Language, main_language

from ..client.audio import read_clip, trim_silence
from ..errors import SetupError

CLIPS = Path(__file__).with_name("clips")
QUESTIONS = ("en_intro", "zh_intro", "en_capital", "zh_weather", "en_booking", "zh_booking")

_TRANSCRIPTS = "transcripts.json"
_AUDIO_SUFFIXES = (".wav", ".mp3", ".m4a", ".ogg", ".opus", ".flac", ".webm")


@dataclass(frozen=True)
class Clip:
    name: str
    text: str
    samples: bytes = field(repr=False)
    """With no silence at either end, so that its last sample is the end of speech."""

    @property
    def language(self) -> Language:
        return main_language(self.text) or "en"


def built_in(name: str) -> Clip:
    return load(CLIPS / f"{name}.wav")


def load(path: Path) -> Clip:
    """Read a clip. Its text comes from transcripts.json in its folder, or else from its name."""
    if not (samples := trim_silence(read_clip(path), margin=0)):
        raise SetupError(f"{path} is silent")
    text = _transcripts(path.parent).get(path.name) or f"{path.stem.replace('_', ' ')}?"
    return Clip(path.stem, text, samples)


def audio_files(paths: Iterable[Path]) -> list[Path]:
    """The absolute paths, with each folder replaced by the audio files in it."""
    files = []
    for path in paths:
        inside = [each for each in path.glob("*") if each.suffix.lower() in _AUDIO_SUFFIXES]
        if path.is_dir() and not inside:
            raise SetupError(f"there is no audio file in {path}")
        files += [each.absolute() for each in sorted(inside) or [path]]
    return files


def _transcripts(folder: Path) -> dict[str, str]:
    if not (path := folder / _TRANSCRIPTS).is_file():
        return {}
    try:
        return TypeAdapter(dict[str, str]).validate_json(path.read_bytes())
    except (OSError, ValidationError):
        raise SetupError(f'{path} must look like {{"clip.wav": "Its words."}}') from None
