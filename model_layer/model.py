"""The two interfaces behind which every vendor hides."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator

from .events import ModelEvent
from .messages import Request


class Model(ABC):
    """One model, called once: it neither retries nor watches the clock."""

    spec: str
    english_only: bool = False
    unusable: str | None = None
    """Why no request can succeed, such as a missing key."""

    @abstractmethod
    def stream(self, request: Request) -> AsyncGenerator[ModelEvent, None]:
        """Yield deltas and then one `Finish`, or raise a `ModelError`.

        Closing the generator must abandon the request.
        """


class Provider(ABC):
    """Whoever serves the models under one prefix."""

    @abstractmethod
    def model(self, name: str) -> Model: ...

    async def aclose(self) -> None:  # noqa: B027 (a provider may hold nothing)
        """Release connections."""
