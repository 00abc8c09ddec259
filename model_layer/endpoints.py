"""Where providers are, and which key each one takes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

PLACEHOLDER_KEY = "no-key"


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    base_url: str
    api_key_env: str | None = None
    english_only: frozenset[str] = frozenset()
    """Names of its models that must not be given a Chinese turn."""
    extra_body: Mapping[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """Never another provider's key: an endpoint that needs none gets a placeholder."""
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


BUILT_IN: Mapping[str, Endpoint] = {
    "openai": Endpoint(base_url="https://api.openai.com/v1", api_key_env="OPENAI_API_KEY"),
    "dashscope": Endpoint(
        base_url="https://dashscope.aliyuncs.com/compatible-mode/v1",
        api_key_env="DASHSCOPE_API_KEY",
        extra_body={"enable_thinking": False},  # recent Qwen models think first unless told not to
    ),
    "ollama": Endpoint(base_url="http://localhost:11434/v1"),
    "local": Endpoint(base_url="http://127.0.0.1:8790/v1"),
}
