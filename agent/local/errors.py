"""The error that the local models' server sends to a client."""


class RequestError(Exception):
    """A request that cannot be served. The message says why."""

    def __init__(self, message: str, status: int = 400, code: str = "invalid_request") -> None:
        super().__init__(message)
        self.status = status
        self.code = code
