"""Gets one good reply out of unreliable models. Usable alone: it imports no LiveKit."""

from .endpoints import Endpoint
from .errors import AllModelsFailedError, ModelError, SpecError
from .events import Finish, Reply, TextDelta
from .gateway import Gateway
from .messages import Message, Request
from .model import Model, Provider
from .policy import Policy
from .registry import Registry

__all__ = [
    "AllModelsFailedError",
    "Endpoint",
    "Finish",
    "Gateway",
    "Message",
    "Model",
    "ModelError",
    "Policy",
    "Provider",
    "Registry",
    "Reply",
    "Request",
    "SpecError",
    "TextDelta",
]
