"""Failures, typed by what can be done about them."""

from collections.abc import Sequence
from enum import Enum
from typing import ClassVar, Literal

from .events import Attempt
from .messages import Message


class Action(Enum):
    RETRY = "ask this model again, after a pause"
    NEXT = "go to the next model"
    REST = "go to the next model, and leave this one alone for long"
    CHANGE = "alter the request, and ask this model once more"
    STOP = "ask nobody else"


Blame = Literal["outage", "setup", "request"]


class SpecError(ValueError):
    """A `provider:model` spec that is malformed or names no known provider."""


class ModelError(Exception):
    """One attempt on one model failed."""

    action: ClassVar[Action] = Action.NEXT
    blame: ClassVar[Blame] = "outage"
    """A model is not counted ill for what the request is to blame for."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after

    @property
    def retryable(self) -> bool:
        return self.action in (Action.RETRY, Action.CHANGE)


class TransientError(ModelError):
    """The network or the server faltered, so the same request may yet succeed."""

    action = Action.RETRY


class ModelTimeoutError(TransientError):
    """The model made no progress in time."""


class RateLimitError(TransientError):
    """The provider asked us to slow down."""


class DeadlineError(ModelError):
    """The whole turn ran out of time."""


class ModelNotFoundError(ModelError):
    """The provider knows no such model, or the base URL is wrong."""

    blame = "setup"


class QuotaError(ModelError):
    """This model's allowance is spent for a long while."""

    action, blame = Action.REST, "setup"


class AccountError(QuotaError):
    """The account is out of money or on hold, so none of the provider's models will answer."""


class AuthError(AccountError):
    """The key is wrong, or not allowed to do this."""


class BadRequestError(ModelError):
    """This provider refuses the request as it stands."""

    blame = "request"


class InvalidOutputError(BadRequestError):
    """The model answered, but not with what was asked for."""


class ContextOverflowError(BadRequestError):
    """The prompt is too long for the model."""

    action = Action.CHANGE


class CutOffError(BadRequestError):
    """The output limit fell inside a tool call or a structured reply."""

    action = Action.CHANGE


class ReasoningRefusedError(BadRequestError):
    """The model takes no such reasoning setting."""

    action = Action.CHANGE


class StaleReasoningError(BadRequestError):
    """The model refuses the reasoning that it was handed back."""

    action = Action.CHANGE


class PrefixRefusedError(BadRequestError):
    """The model refuses a request that ends in the assistant's words."""

    action = Action.CHANGE


class ContentFilterError(BadRequestError):
    """The provider's policy forbids this turn."""

    action = Action.STOP


class AllModelsFailedError(Exception):
    """No model in the chain finished the reply. `causes` keeps every failure, in order."""

    def __init__(
        self,
        attempts: Sequence[Attempt],
        causes: Sequence[ModelError],
        messages: Sequence[Message] = (),
    ) -> None:
        story = dict.fromkeys(f"{each.model}: {each.error}" for each in attempts if each.error)
        super().__init__(f"every model failed ({'; '.join(story)})")
        self.attempts = tuple(attempts)
        self.causes = tuple(causes)
        self.messages = tuple(messages)
        """Tools that ran all the same. Keep these in the conversation, so they run only once."""

    @property
    def blame(self) -> Blame:
        """An outage if waiting may help; else the request, if any model judged it."""
        blames = {cause.blame for cause in self.causes}
        return "outage" if "outage" in blames else "request" if "request" in blames else "setup"
