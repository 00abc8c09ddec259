"""Checks a visitor's picture, and replaces it with a line of text once its turn is over."""

import base64
import hashlib
import io
import re
from dataclasses import replace

import PIL.Image

from model_layer import Image, Message, Text

from ..errors import RefusedError

MAX_PICTURE_BYTES = 5 * 1024 * 1024
NOTE = re.compile(r"\[picture: [^\]]*\]")

_FORMATS = ("JPEG", "PNG", "GIF", "WEBP")  # the ones that every vendor takes
_LONGEST_SIDE = 8000


def checked_picture(data: bytes) -> Image:
    """Validates a picture. Its type is read from its bytes, not from what the sender says."""
    if len(data) > MAX_PICTURE_BYTES:
        raise too_large()
    try:
        with PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as picture:
            size = picture.size
            if picture.format in ("PNG", "WEBP"):
                picture.verify()
            elif max(size) <= _LONGEST_SIDE:  # verify() would accept a truncated file
                picture.draft("L", (1, 1))  # decoding a JPEG at 1/8 size is enough to check it
                picture.load()
    except PIL.Image.DecompressionBombError:
        raise too_large() from None
    except (OSError, SyntaxError, ValueError):
        raise RefusedError("bad_image", "the image is not a JPEG, PNG, GIF or WebP file") from None
    if max(size) > _LONGEST_SIDE:
        raise too_large()
    kind = "jpeg" if picture.format == "MPO" else str(picture.format).lower()  # phones save MPO
    return Image.from_bytes(data, f"image/{kind}")


def from_base64(text: str) -> Image:
    """Decodes base64 or a data URL. Other URLs are refused: nothing is fetched for a visitor."""
    try:
        data = base64.b64decode("".join(text.rpartition("base64,")[2].split()), validate=True)
    except ValueError:
        raise RefusedError("bad_image", "the image must be base64, or a data URL") from None
    return checked_picture(data)


def too_large() -> RefusedError:
    limit = f"{MAX_PICTURE_BYTES // 2**20} MB and {_LONGEST_SIDE} pixels a side"
    return RefusedError("image_too_large", f"an image is limited to {limit}")


def note_for(image: Image, summary: str = "") -> str:
    data = base64.b64decode(image.url.partition(",")[2])
    line = " ".join(summary.replace("]", ")").split())[:200]
    facts = f"{len(data)} bytes, sha256 {hashlib.sha256(data).hexdigest()[:16]}"
    return f"[picture: {line}; {facts}]" if line else f"[picture: {facts}]"


def count_notes(text: str) -> tuple[int, str]:
    """How many pictures' notes the text holds, and the text without them."""
    words, count = re.subn(r"\[picture: [^]]*sha256 \w+\]", "", text)
    return count, words.strip()


def with_notes(message: Message, notes: dict[Image, str]) -> Message:
    parts = (Text(f" {notes[p]}") if isinstance(p, Image) else p for p in message.parts)
    return replace(message, parts=tuple(parts))
