"""The two interfaces that every vendor implements."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator

from .events import ModelEvent
from .failover.health import Health
from .failover.limits import Limits
from .request import Request
from .usage import Usage


class Model(ABC):
    """Sends one request to one model. It has no retries and no timeouts."""

    spec: str
    """`provider:model`, which the registry sets."""
    english_only: bool = False
    sees_images: bool = True
    calls_tools: bool = True
    unusable: str | None = None
    """Why no request can succeed, such as a missing key."""
    context_window: int | None = None
    assumed_window: int = 32_000
    """Used when neither the model nor the request says."""
    limits: Limits | None = None
    """Shared by all the models of one provider."""
    takes_prefix: bool = False
    """Whether a request may end in the assistant's words, for it to carry on."""
    stateful: bool = False
    """It remembers each request, so it gets none that may be thrown away."""
    speaks: bool = False
    """Its text comes with audio. So the text is never corrected, and it continues no reply."""
    starts_in_thought: bool | None = False
    """Its chat template opens a thought, so the text up to `</think>` is not the reply.

    If it is None, the model's text is held until one whole reply has shown which it is.
    """

    @property
    def is_last_resort(self) -> bool:
        """The local models are small and always quick, so they would win every hedge."""
        return self.spec.startswith("local:")

    @abstractmethod
    def stream(self, request: Request) -> AsyncGenerator[ModelEvent, None]:
        """Yield events and then one `Finish`, or raise a `ModelError`.

        Closing the generator must abandon the request.
        """

    def cost(self, usage: Usage) -> float | None:
        """In US dollars, if the price is known."""
        return None

    def keep_quirks_in(self, health: Health) -> None:  # noqa: B027 (a model may learn none)
        """Share what the model learns from its refusals with all who use this `health`."""

    async def warm(self) -> None:  # noqa: B027 (a model may have nothing to open)
        """Open a connection, without any billable request."""


class Provider(ABC):
    """Makes the models that share one prefix."""

    @abstractmethod
    def model(self, name: str) -> Model: ...

    async def aclose(self) -> None:  # noqa: B027 (a provider may hold nothing)
        """Release connections."""
