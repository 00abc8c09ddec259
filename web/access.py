"""Who may use what: the operator, a project's key, and pages from other sites."""

import hmac
from dataclasses import dataclass, field
from typing import Self

from starlette.requests import HTTPConnection

from agent.config import HOSTS, Project, allowed_hosts, hostname_of, setting
from agent.config import TOKEN as TOKEN
from agent.errors import RefusedError, SetupError
from agent.launcher import SUPERVISED, is_exposed
from agent.storage.remote import worker_token
from model_layer.network import is_loopback

_FORWARDING = ("forwarded", "via", "x-real-ip")


@dataclass(frozen=True)
class Access:
    is_exposed: bool = False
    """Whether other machines can reach the server, directly or through a proxy."""
    hosts: frozenset[str] = frozenset()
    first_token: str = field(default="", repr=False)
    inspects_locally: bool = False

    @classmethod
    def for_address(cls, address: str) -> Self:
        if (exposed := is_exposed(address)) and not setting(TOKEN):
            raise SetupError(
                f"set {TOKEN} to a long random secret before serving other machines: "
                "the operator's token guards the console, drills, metrics and call routes"
            )
        return cls(exposed, allowed_hosts(), setting(TOKEN), bool(setting(SUPERVISED)))

    @property
    def token(self) -> str:
        """The operator's token, also if it was added to `.env` while the server runs."""
        return self.first_token or setting(TOKEN)

    def check_host(self, request: HTTPConnection) -> None:
        """Refuse an unknown Host header. This stops DNS rebinding by a page on another site."""
        name = hostname_of(request.headers.get("host", ""))
        if not (is_loopback(name) or name in self.hosts or (self.is_exposed and not self.hosts)):
            raise RefusedError("forbidden_host", f"this server's name is not among {HOSTS}")

    def is_local(self, request: HTTPConnection) -> bool:
        """Whether it surely comes from this machine.

        A proxy may add no header, so a server that has a token takes no request as local.
        """
        is_proxied = any(
            name in _FORWARDING or name.startswith("x-forwarded-") for name in request.headers
        )
        return not (self.is_exposed or self.token or is_proxied)

    def is_operator(self, request: HTTPConnection) -> bool:
        return self._has_bearer_token(request, self.token) or self._is_local_same_origin(request)

    def may_inspect(self, request: HTTPConnection) -> bool:
        is_trusted_locally = self.inspects_locally and self._is_local_same_origin(request)
        return is_trusted_locally or self._has_bearer_token(request, self.token)

    def may_visit(self, request: HTTPConnection, project: Project) -> bool:
        return project.access_key_env is None or self.has_secret(request, project)

    def has_secret(self, request: HTTPConnection, project: Project) -> bool:
        """Whether the bearer token is the operator's, or the project's key."""
        key = setting(project.access_key_env) if project.access_key_env else ""
        return self._has_bearer_token(request, self.token) or self._has_bearer_token(request, key)

    def is_worker(self, request: HTTPConnection) -> bool:
        has_token = self._has_bearer_token(request, worker_token())
        return has_token or self._is_local_same_origin(request)

    def may_issue_sessions(self, request: HTTPConnection, project: Project) -> bool:
        """A public project has no key, so it needs the operator."""
        if project.access_key_env is None:
            return self.is_operator(request)
        return self.may_visit(request, project)

    def _is_local_same_origin(self, request: HTTPConnection) -> bool:
        return self.is_local(request) and foreign_origin(request) is None

    def _has_bearer_token(self, request: HTTPConnection, secret: str) -> bool:
        given = bearer_token(request).encode("latin-1")
        return bool(secret) and hmac.compare_digest(given, secret.encode())


def bearer_token(request: HTTPConnection) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def foreign_origin(request: HTTPConnection) -> str | None:
    """The request's Origin header, or None if it is missing or is this server's own."""
    origin = request.headers.get("origin")
    is_ours = (origin or "").lower().partition("://")[2] == request.headers.get("host", "").lower()
    return None if is_ours else origin


def key_required() -> RefusedError:
    """The refusal of a visitor."""
    return RefusedError("key_required", "this project needs its key, as a bearer token")


def backend_only(project: Project) -> RefusedError:
    """The refusal of a request that only the business's backend may make."""
    code = "key_required" if project.access_key_env else "unauthorized"
    return RefusedError(code, f"send the project's key or {TOKEN}, as a bearer token")
