"""Resolves `provider:model` to a live client. It neither retries nor falls back."""

import difflib
from collections.abc import Collection, Mapping

from .endpoints import BUILT_IN, Endpoint
from .errors import SpecError
from .model import Model, Provider
from .providers.http import HttpProvider


def split_spec(spec: str, providers: Collection[str]) -> tuple[str, str]:
    """The provider's prefix and the model's name. Names may hold colons: `ollama:qwen3:8b`."""
    prefix, _, name = spec.partition(":")
    prefix, name = prefix.strip().lower(), name.strip()
    if not prefix or not name:
        raise SpecError(f"{spec!r} is not of the form provider:model")
    if prefix not in providers:
        nearest = difflib.get_close_matches(prefix, providers, n=1)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"known: {', '.join(providers)}"
        raise SpecError(f"unknown provider {prefix!r} in {spec!r} ({hint})")
    return prefix, name


class Registry:
    def __init__(self, providers: Mapping[str, Endpoint | Provider] | None = None) -> None:
        """Know the built-in providers, and `providers` beside or in place of them."""
        self._providers: dict[str, Provider] = {}
        for prefix, provider in {**BUILT_IN, **(providers or {})}.items():
            self.register(prefix, provider)

    def register(self, prefix: str, provider: Endpoint | Provider) -> None:
        prefix = prefix.lower()
        if isinstance(provider, Endpoint):
            provider = HttpProvider(prefix, provider)
        self._providers[prefix] = provider

    def resolve(self, spec: str) -> Model:
        prefix, name = split_spec(spec, self._providers)
        return self._providers[prefix].model(name)

    async def aclose(self) -> None:
        for provider in self._providers.values():
            await provider.aclose()
