"""Translates between LiveKit and the gateway. It holds no retry, timeout or provider logic."""

from .llm import GatewayLLM

__all__ = ["GatewayLLM"]
