"""widget.js on another site, in a browser that blocks the frame's storage."""

import asyncio
from pathlib import Path

import httpx
import pytest
from aiohttp import web as server
from aiohttp.test_utils import TestServer as Site
from playwright.async_api import expect

from agent.client.audio import write_clip
from agent.launcher.ports import free_port
from agent.text import phrases
from tests.support.audio import silence
from tests.support.browser import press, send
from tests.support.stand_in import hums, says

pytestmark = pytest.mark.slow

WATCH = """{
    window.events = [];
    for (const type of ["ready", "open", "close", "state", "error"])
        addEventListener(`nevermute:${type}`, ({ detail }) =>
            events.push(detail.status ?? detail.code ?? type));
    window.tracks = [];
    const devices = navigator.mediaDevices, open = devices?.getUserMedia.bind(devices);
    if (open) devices.getUserMedia = async (wanted) => {
        const stream = await open(wanted);
        tracks.push(...stream.getTracks());
        return stream;
    };
    if (parent !== window) for (const name of ["sessionStorage", "localStorage"])
        Object.defineProperty(window, name, {
            get() { throw new DOMException("Access is denied", "SecurityError"); },
        });
}"""
LOGO = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><circle r="9"/></svg>'


def shop(url, port):
    """A site with a strict policy, whose backend issues a session for its signed-in user."""

    async def home(_):
        script = f'<script src="{url}/widget.js" data-project="1" data-session-url="/s"></script>'
        policy = {"Content-Security-Policy": f"default-src 'self' {url}; script-src {url}"}
        return server.Response(
            text=f"<!doctype html>{script}", content_type="text/html", headers=policy
        )

    async def session(_):
        async with httpx.AsyncClient(headers={"Authorization": "Bearer the-key"}) as http:
            issued = await http.post(f"{url}/api/run/1/sessions", json={"context": {"who": "Li"}})
        return server.json_response(issued.json())

    app = server.Application()
    app.add_routes([server.get("/", home), server.post("/s", session)])
    return Site(app, port=port)


async def test_one_line_gives_a_site_a_call(page, up, lab, configure, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_KEY", "the-key")
    write_clip(tmp_path / "microphone.wav", silence(1))
    Path("logo.svg").write_text(LOGO)
    lab.script("big", says("Noted."))
    lab.script("voice", hums())
    origin = f"http://localhost:{(port := free_port())}"
    configure(
        name="Ada",
        greeting="Hello {{ who }}.",
        theme={"accent": "#ffcc00", "logo": "logo.svg"},
        notice="We keep a **transcript**.",
        **{"allowed-origins": origin, "access-key-env": "SHOP_KEY", "check-in-after": "4s"},
    )
    await page.add_init_script(WATCH)
    async with shop((stack := up()).url, port):
        await page.goto(f"http://shop.test:{port}")  # not among the allowed origins
        await expect(page.locator("nevermute-widget")).to_be_attached()
        await page.evaluate("nevermute.open()")
        assert await page.evaluate("events") == ["unavailable"]

        await page.goto(origin)
        launcher = page.get_by_role("button", name="Talk to Ada, an AI")
        await expect(launcher).to_have_css("background-color", "rgb(255, 204, 0)")
        await launcher.click()
        frame = await (await page.wait_for_selector("iframe")).content_frame()
        await expect(frame.locator("#call")).to_have_css("color", "rgb(0, 0, 0)")
        await expect(frame.locator("#logo")).to_have_js_property("naturalWidth", 9)

        await press(frame, "Start talking")
        await expect(frame.locator("dialog strong")).to_have_text("transcript")
        await press(frame, "Not now")
        assert await frame.evaluate("tracks.length") == 0
        await press(frame, "Start talking")
        await press(frame, "Accept")
        await expect(frame.locator("li.agent p")).to_have_text("Hello Li.")
        await frame.get_by_role("textbox").press_sequentially("Slowly typed", delay=450)
        await press(frame, "中文")
        await frame.get_by_role("textbox").press("Enter")
        await expect(frame.locator("li p")).to_have_text(["Hello Li.", "Slowly typed", "Noted."])
        assert phrases.CHECK_IN["en"] not in await frame.content()
        assert stack.log.count("call began") == 1

        await page.evaluate("nevermute.close()")
        await asyncio.to_thread(stack.wait_for, "the visitor hung up", 30)
        assert await frame.evaluate("tracks.map(track => track.readyState)") == ["ended"]
        events = await page.evaluate("events")
        assert events[:4] == ["ready", "open", "idle", "connecting"]
        assert {"speaking", "listening", "close", "ended"} <= set(events)

        await page.evaluate("nevermute.reset(), nevermute.open()")
        frame = await (await page.wait_for_selector("iframe")).content_frame()
        await send(frame, "Anew")
        await expect(frame.locator("li p")).to_have_text(["Anew", "Noted."])
        assert "Slowly" not in str(lab.asked("big")[-1].texts)
