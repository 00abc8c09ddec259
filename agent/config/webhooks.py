"""Reads the secrets that sign webhooks. Only the web server needs them."""

import base64

from ..errors import SetupError
from .environment import setting
from .settings import Config, Webhook

_SHORTEST_KEY_BYTES = 16
_FIX = 'make one with: echo "whsec_$(openssl rand -base64 32)"'


def signing_key(webhook: Webhook) -> bytes:
    name = webhook.secret_env
    if not (secret := setting(name).removeprefix("whsec_").rstrip("=")):
        raise SetupError(f"{name}, a webhook's secret, is not in .env or the environment; {_FIX}")
    try:
        key = base64.b64decode(secret + "=" * (-len(secret) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY_BYTES:
        raise SetupError(
            f"{name}, a webhook's secret, must be whsec_ and then "
            f"at least {_SHORTEST_KEY_BYTES} bytes in base64; {_FIX}"
        )
    return key


def check_secrets(config: Config) -> None:
    for project in config.projects.values():
        for webhook in project.webhooks:
            signing_key(webhook)
