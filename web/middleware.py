"""Refuses unknown hosts and origins before any route runs, and adds CORS for allowed origins."""

import re

from starlette.datastructures import MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent.errors import RefusedError

from .access import foreign_origin
from .context import Context
from .errors import response_to

_PROJECT_API = re.compile(r"/api/run/([^/]+)/")


class OriginMiddleware:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["X-Content-Type-Options"] = "nosniff"
                headers.setdefault("Cache-Control", "no-cache")  # or old files outlive an upgrade
            await send(message)

        app = self._app if scope["type"] == "lifespan" else self._app_for(HTTPConnection(scope))
        await app(scope, receive, send_with_headers)

    def _app_for(self, request: HTTPConnection) -> ASGIApp:
        path = request.scope["path"]
        try:
            if path not in ("/healthz", "/readyz"):  # a load balancer's host is an IP address
                self._context.access.check_host(request)
        except RefusedError as error:
            return response_to(error)
        if (origin := foreign_origin(request)) is None:
            return self._app
        named = _PROJECT_API.match(path)
        project = self._context.config.projects.get(named[1]) if named else None
        if project and origin in project.allowed_origins:
            headers = ["Authorization", "Idempotency-Key"]
            return CORSMiddleware(
                self._app, [origin], ["POST"], headers, expose_headers=["Retry-After"]
            )
        problem = "this page's origin is not among the project's allowed-origins"
        return response_to(RefusedError("forbidden_origin", problem))
