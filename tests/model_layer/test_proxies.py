import asyncio
from urllib.parse import urlsplit

import pytest

from model_layer import Endpoint
from model_layer.network import proxy_for
from tests.support.stand_in import says

FAR_AWAY = Endpoint(base_url="http://models.invalid/v1")  # which only a proxy can reach


@pytest.fixture
async def socks_proxy(lab):
    """Sends whatever it is asked for to the stand-in."""

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def serve(reader, writer):
        await reader.read(64)
        writer.write(b"\5\0")
        await reader.read(300)
        writer.write(b"\5\0\0\1" + bytes(6))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(lab.url).port)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
async def test_a_socks_proxy_is_used(lab, socks_proxy, registry, ask, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://{socks_proxy}")
    registry.register("far", FAR_AWAY)
    lab.script("m", says("Hi"))
    assert (await ask("far:m")).text == "Hi"
    await registry.aclose()


async def test_an_http_proxy_is_used(lab, registry, ask, monkeypatch):
    monkeypatch.setenv("http_proxy", urlsplit(lab.url).netloc)
    registry.register("far", FAR_AWAY)
    lab.script("m", says("Hi"))
    await ask("far:m")
    assert lab.seen[0].headers["Host"] == "models.invalid"


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:1", "127.0.0.9", "[::1]:80", "a.localhost", "exempt.invalid"]
)
def test_loopback_and_exempt_hosts_bypass_the_proxy(monkeypatch, host):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "exempt.invalid")
    assert proxy_for(f"http://{host}/v1") is None
    assert proxy_for("https://notlocalhost/v1") == "socks5://127.0.0.1:1"
