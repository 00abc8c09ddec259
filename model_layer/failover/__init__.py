"""Races any kind of stream across a chain. It knows nothing of text, prompts or HTTP."""

import asyncio


def now() -> float:
    return asyncio.get_running_loop().time()


def passed(moment: float) -> bool:
    """A timer may fire a rounding error before its time."""
    return moment <= now() + 1e-6
