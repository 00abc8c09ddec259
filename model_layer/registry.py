"""Resolves `provider:model` to a live client. It neither retries nor falls back."""

import difflib
import functools
from collections.abc import Collection, Mapping
from importlib.metadata import EntryPoint, entry_points

from .endpoints import Endpoint
from .errors import SpecError
from .failover.limits import Limits
from .model import Model, Provider
from .providers.http import HttpProvider
from .vendors import BUILT_IN

ENTRY_POINT_GROUP = "nevermute.providers"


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


def unaliased(spec: str, aliases: Mapping[str, str]) -> str:
    """An alias is a name with no colon, which stands for a spec or for another alias."""
    targets = {name.strip().lower(): target for name, target in aliases.items()}
    seen: list[str] = []
    while (name := spec.strip().lower()) in targets:
        if name in seen:
            raise SpecError(f"the aliases {' -> '.join(seen)} go round in a circle")
        seen.append(name)
        spec = targets[name]
    if ":" not in spec and (nearest := difflib.get_close_matches(name, targets, n=1)):
        raise SpecError(f"unknown alias {spec!r} (did you mean {nearest[0]!r}?)")
    return spec


@functools.cache
def installed() -> Mapping[str, EntryPoint]:
    """Providers that other packages offer, by prefix."""
    return {point.name.lower(): point for point in entry_points(group=ENTRY_POINT_GROUP)}


def load_installed(prefix: str) -> Endpoint | Provider:
    """An entry point names an `Endpoint`, a `Provider`, or something to call for either."""
    try:
        found = installed()[prefix].load()
        found = found() if callable(found) else found
    except Exception as error:
        raise SpecError(f"the installed provider {prefix!r} failed to load: {error!r}") from error
    if not isinstance(found, Endpoint | Provider):
        raise SpecError(f"the installed provider {prefix!r} is no Endpoint or Provider")
    return found


class Registry:
    def __init__(
        self,
        providers: Mapping[str, Endpoint | Provider] | None = None,
        *,
        aliases: Mapping[str, str] | None = None,
        limits: Mapping[str, Limits] | None = None,
    ) -> None:
        """Know the built-in providers, and `providers` beside or in place of them.

        `limits`, by prefix, are for endpoints whose requests are counted with someone else's.
        """
        self._providers: dict[str, Provider] = {}
        self._models: dict[str, Model] = {}
        self._aliases = aliases or {}
        self._limits = limits or {}
        for prefix, provider in {**BUILT_IN, **(providers or {})}.items():
            self.register(prefix, provider)

    def register(self, prefix: str, provider: Endpoint | Provider) -> None:
        prefix = prefix.lower()
        if isinstance(provider, Endpoint):
            provider = HttpProvider(provider, self._limits.get(prefix))
        self._providers[prefix] = provider

    def add(self, model: Model) -> None:
        """Resolve the model's spec to it, in place of its provider's model of that name."""
        self._models[model.spec] = model

    def resolve(self, spec: str) -> Model:
        if spec in self._models:
            return self._models[spec]
        prefix, name = split_spec(unaliased(spec, self._aliases), [*self._providers, *installed()])
        if prefix not in self._providers:
            self.register(prefix, load_installed(prefix))
        model = self._providers[prefix].model(name)
        model.spec = f"{prefix}:{name}"
        return model

    async def aclose(self) -> None:
        for provider in self._providers.values():
            await provider.aclose()
