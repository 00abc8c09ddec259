"""Where providers are, and which key each one takes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .dialects import Dialect
from .usage import Price

PLACEHOLDER_KEY = "no-key"


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """Facts about one model. They override the vendor's price list."""

    context_window: int | None = None
    price: Price | None = None
    images: bool | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    base_url: str
    api_key_env: str | None = None
    dialect: Dialect = field(default_factory=Dialect)
    max_concurrency: int | None = None
    requests_per_minute: int | None = None
    models: Mapping[str, Profile] = field(default_factory=dict)
    """By name; `*` stands for all the others."""
    english_only: frozenset[str] = frozenset()
    """Names of its models that must not be given a Chinese turn."""
    extra_body: Mapping[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """This endpoint's own key, or a placeholder if it needs none."""
        if self.api_key_env is None:
            return PLACEHOLDER_KEY
        return os.environ.get(self.api_key_env, "").strip()

    @property
    def key_problem(self) -> str | None:
        if not self.key:
            return f"{self.api_key_env} is not set"
        if not (self.key.isascii() and self.key.isprintable()):
            return f"{self.api_key_env} holds characters that no key has; copy it again"
        return None
