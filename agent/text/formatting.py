"""Formats text for reports in a terminal."""

from ..logs import redact


def one_line(text: str, longest: int = 500) -> str:
    """The text as one short line, with no secrets and no control characters."""
    line = "".join(filter(str.isprintable, " ".join(redact(text).split())))
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
