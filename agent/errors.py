"""Errors that the user sees as one message, with no traceback."""


class SetupError(Exception):
    """A problem that the user can fix. The message says what is wrong and how to fix it."""


class RefusedError(SetupError):
    """A visitor's request that cannot be served. `code` is the one that the HTTP API gives."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
