"""Failures, typed by what can be done about them."""

from collections.abc import Sequence
from typing import ClassVar

from .events import Attempt


class SpecError(ValueError):
    """A `provider:model` spec that is malformed or names no known provider."""


class ModelError(Exception):
    """One attempt on one model failed."""

    retryable: ClassVar[bool] = False


class TransientError(ModelError):
    """The network or the server faltered, so the same request may yet succeed."""

    retryable = True


class ModelTimeoutError(TransientError):
    """The model made no progress within the deadline."""


class RateLimitError(TransientError):
    """The provider asked us to slow down."""


class AuthError(ModelError):
    """The key is missing, wrong or not allowed to do this."""


class ModelNotFoundError(ModelError):
    """The provider knows no such model, or the base URL is wrong."""


class BadRequestError(ModelError):
    """This provider refuses the request as it stands."""


class AllModelsFailedError(Exception):
    """No model in the chain finished the reply. `causes` keeps every failure, in order."""

    def __init__(self, attempts: Sequence[Attempt], causes: Sequence[ModelError]) -> None:
        story = "; ".join(dict.fromkeys(f"{each.model}: {each.error}" for each in attempts))
        super().__init__(f"every model failed ({story})")
        self.attempts = tuple(attempts)
        self.causes = tuple(causes)
