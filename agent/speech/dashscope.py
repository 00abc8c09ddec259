"""Old public names for DashScope's recogniser and voice."""

from ..speech_services.dashscope import DashScopeRecogniser
from ..speech_services.dashscope import DashScopeSynthesizer as DashScopeSpeaker

__all__ = ["DashScopeRecogniser", "DashScopeSpeaker"]
