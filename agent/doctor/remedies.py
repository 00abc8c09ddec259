"""What to do about each way in which a model, a recogniser or a voice can fail."""

from model_layer import Endpoint, ModelError
from model_layer.errors import (
    AuthError,
    BadRequestError,
    ModelNotFoundError,
    QuotaError,
    RateLimitError,
)

from .. import local
from ..config import Config
from ..local.store import folder_of


def remedy(config: Config, spec: str, error: ModelError | None = None) -> str:
    """With no error, for one that does not answer."""
    provider, _, name = spec.partition(":")
    if is_hosted_here(config, spec):
        if isinstance(error, ModelNotFoundError):
            return f"delete {folder_of(name)}, and run `nevermute download`"
        return "free some memory and processor time, or choose a smaller model"
    if (endpoint := config.endpoints.get(provider)) is None:
        return "check the plugin's own key and options, and that its service is reachable"
    return _for_provider(provider, endpoint, error)


def is_hosted_here(config: Config, spec: str) -> bool:
    provider, _, name = spec.partition(":")
    return config.hosts_local_models and provider == "local" and name in local.CATALOG


def _for_provider(provider: str, endpoint: Endpoint, error: ModelError | None) -> str:
    address = f"providers.{provider}.base-url ({endpoint.base_url.partition('?')[0]})"
    match error:
        case AuthError() if endpoint.api_key_env:
            return f"set {endpoint.api_key_env} to a valid key; the environment wins over .env"
        case AuthError():
            return f"put a key in .env, and name its variable in providers.{provider}.api-key-env"
        case QuotaError():
            return f"add credit to the {provider} account, or raise its quota"
        case RateLimitError():
            return f"wait and try again; if it lasts, raise the {provider} account's rate limit"
        case ModelNotFoundError():
            return f"check the model's name, that the account may use it, and {address}"
        case BadRequestError():
            return "change or remove the setting that it refuses, or choose another model"
        case _:
            return f"check that the provider is up, {address}, and the proxy (HTTPS_PROXY)"
