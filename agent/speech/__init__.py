"""Ears and a voice: chains of OpenAI-compatible services behind streaming adapters."""
