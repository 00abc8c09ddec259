"""DashScope's streaming recognition and synthesis, over its WebSocket task protocol."""

from .recogniser import DashScopeRecogniser
from .speaker import DashScopeSpeaker

__all__ = ["DashScopeRecogniser", "DashScopeSpeaker"]
