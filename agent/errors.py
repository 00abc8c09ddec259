"""Errors that the user sees as one message, with no traceback."""


class SetupError(Exception):
    """Something that the user can put right. The message says what, and how."""


class RefusedError(SetupError):
    """A visitor's request that cannot be served. `code` is the one that the HTTP API gives."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
