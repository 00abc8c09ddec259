"""Holds a conversation in a LiveKit room. Its public interface is the `nevermute` command."""

import os

from .api import Call, Card

# ONNX Runtime, which runs the VAD and the voices, sends telemetry to Microsoft as soon as it is
# imported. This line runs before any such import, in every process.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["Call", "Card"]
