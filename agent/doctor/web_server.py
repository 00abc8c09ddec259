"""Checks the web servers: the one that visitors use, and the one that workers report to."""

from urllib.parse import urlsplit

import httpx

from model_layer.network import client_for, is_loopback

from ..client.web_api import Admission, WebApi, refusal_in
from ..config.environment import setting
from ..config.operator_token import TOKEN, WEB_URL, why_untrusted
from ..errors import RefusedError, SetupError
from ..launcher.ports import listen
from ..storage.remote import worker_token
from .findings import CheckError, Finding, cause_of, checked, checking

_PROBE_SECONDS = 10


class WebServer:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self.port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError
        except (ValueError, KeyError):
            raise SetupError("the address must look like http://host:port") from None
        self.url = url.rstrip("/")
        self.is_on_this_machine = is_loopback(parts.hostname)

    async def identify(self) -> str:
        """Check that this is nevermute, by its error format: many programs have a /healthz.

        The token is not sent, because another program may be listening.
        """
        try:
            async with client_for(self.url) as http:
                health, refusal = await http.get("healthz"), await http.get("api/run/-/connect")
        except httpx.HTTPError as error:
            raise SetupError(f"nothing answers at {self.url} ({cause_of(error)})") from None
        if not (health.is_success and refusal_in(refusal)):
            status = f"/healthz gave HTTP {health.status_code}"
            raise SetupError(f"what answers at {self.url} is not nevermute ({status})")
        return f"nevermute is running at {self.url}"

    async def check_worker_token(self) -> None:
        headers, body = {"Authorization": f"Bearer {worker_token() or '-'}"}, {"project": ""}
        async with client_for(self.url) as http:
            response = await http.post("api/store/spent", headers=headers, json=body)
        if response.status_code in (401, 403):
            fix = "use the web server's LIVEKIT_API_SECRET"
            raise CheckError(f"{self.url} refuses access: {refusal_in(response)}", fix)

    async def connect(self, project_id: str) -> Admission:
        """Asks as the operator. Raises `RefusedError` with the server's own code and message."""
        token = setting(TOKEN)
        fix = f"set {TOKEN} to the token that the web server was started with"
        if token and (withheld := why_untrusted(self.url)):
            token, fix = "", f"{TOKEN} was not sent, since {withheld}; correct that"
        if not (token.isascii() and token.isprintable()):
            raise CheckError(f"{TOKEN} holds characters that no token has", fix)
        try:
            return await WebApi(self.url, project_id, token).connect()
        except RefusedError as refusal:
            if refusal.code in ("unauthorized", "key_required"):
                raise CheckError(f"{self.url} refuses access: {refusal}", fix) from None
            raise


async def find_web_server(site: WebServer, seconds: float) -> tuple[Finding, bool]:
    """Return the finding, and whether nevermute is running. On this machine, a free port passes."""
    fix = "start it there, or correct --url"
    found = await checked("web server", min(seconds, _PROBE_SECONDS), fix, site.identify())
    if found.status == "ok" or not site.is_on_this_machine:
        return found, found.status == "ok"
    subject = f"web port {site.port}"
    try:
        listen(site.port).close()
    except SetupError as error:
        cause = f"{str(error).partition(';')[0]}, and {found.detail}"
        fix = "stop what holds it, or use another: `nevermute up --port N`, and --url here"
        return Finding(subject, "FAIL", cause, fix), False
    return Finding(subject, "ok", "free; nevermute is not running there"), False


async def check_worker_web_url(seconds: float) -> list[Finding]:
    if not (url := setting(WEB_URL)):
        return []
    fix = f"start the web server there, or correct {WEB_URL}"
    async with checking(WEB_URL, seconds, fix) as found:
        found.detail = await (site := WebServer(url)).identify()
        await site.check_worker_token()
    return [found]
