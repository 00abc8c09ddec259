"""Checks the web servers: the one that visitors use, and the one that workers report to."""

from ..config.environment import setting
from ..errors import SetupError
from ..stack.ports import listen
from .findings import Finding, examine
from .site import Site

_WEB_URL = "NEVERMUTE_WEB_URL"
_GLANCE_SECONDS = 10


async def find_web_server(site: Site, seconds: float) -> tuple[Finding, bool]:
    """Also whether nevermute is running there. On this machine it need not be."""

    async def running() -> str:
        await site.identify()
        return f"nevermute is running at {site.url}"

    fix = "start it there, or correct --url"
    found = await examine("web server", running(), seconds=min(seconds, _GLANCE_SECONDS), fix=fix)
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


async def check_home(seconds: float) -> list[Finding]:
    async def accepts_us(url: str) -> str:
        site = Site(url)
        await site.identify()
        await site.check_token()
        return f"nevermute is running at {site.url}"

    if not (url := setting(_WEB_URL)):
        return []
    fix = f"start the web server there, or correct {_WEB_URL}"
    return [await examine(_WEB_URL, accepts_us(url), seconds=seconds, fix=fix)]
