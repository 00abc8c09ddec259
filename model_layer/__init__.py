"""Gets one good reply out of unreliable models. Usable alone: it imports no LiveKit."""

from .dialects import Dialect
from .drills import Fault
from .endpoints import Endpoint, Profile
from .errors import AllModelsFailedError, ContentFilterError, ModelError, SpecError, TransientError
from .events import Attempt, Finish, Reply, Started, TextDelta
from .gateway import Gateway
from .messages import Image, Message, Text, ToolCall, ToolResult
from .model import Model, Provider
from .policy import Policy
from .registry import Registry
from .request import Request, Settings
from .tools import Tool
from .usage import Price, Usage

__all__ = [
    "AllModelsFailedError",
    "Attempt",
    "ContentFilterError",
    "Dialect",
    "Endpoint",
    "Fault",
    "Finish",
    "Gateway",
    "Image",
    "Message",
    "Model",
    "ModelError",
    "Policy",
    "Price",
    "Profile",
    "Provider",
    "Registry",
    "Reply",
    "Request",
    "Settings",
    "SpecError",
    "Started",
    "Text",
    "TextDelta",
    "Tool",
    "ToolCall",
    "ToolResult",
    "TransientError",
    "Usage",
]
