"""widget.js on another site."""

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
from tests.support.browser import (
    WATCH_CONNECT,
    WATCH_TRACKS,
    hold,
    press,
    send,
    shown_frame,
    track_states,
)
from tests.support.stand_in import hums, says

pytestmark = pytest.mark.slow

WATCH_EVENTS = """{
    window.events = [];
    for (const type of ["ready", "open", "close", "state", "error"])
        addEventListener(`nevermute:${type}`, ({ detail }) =>
            events.push(detail.status ?? detail.code ?? type));
}"""
BLOCK_STORAGE = """{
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


async def test_one_line_gives_a_site_a_call_with_no_storage(
    page, served, lab, configure, monkeypatch, tmp_path
):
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
        top={"records": {"audio": True}},
        **{"allowed-origins": origin, "access-key-env": "SHOP_KEY", "check-in-after": "4s"},
    )
    await page.add_init_script(WATCH_EVENTS + WATCH_TRACKS + BLOCK_STORAGE)
    async with shop((stack := served()).url, port):
        await page.goto(f"http://shop.test:{port}")  # not among the allowed origins
        await expect(page.locator("nevermute-widget")).to_be_attached()
        await page.evaluate("nevermute.open()")
        assert await page.evaluate("events") == ["unavailable"]

        await page.goto(origin)
        launcher = page.get_by_role("button", name="Talk to Ada, an AI")
        await expect(launcher).to_have_css("background-color", "rgb(255, 204, 0)")
        await launcher.click()
        frame = await shown_frame(page)
        await expect(frame.locator("#call")).to_have_css("color", "rgb(0, 0, 0)")
        await expect(frame.locator("#logo")).to_have_js_property("naturalWidth", 9)

        await press(frame, "Start talking")
        await expect(frame.locator("dialog strong")).to_have_text("transcript")
        await expect(frame.get_by_role("dialog")).to_contain_text("This call will be recorded")
        await press(frame, "Not now")
        assert await frame.evaluate("tracks.length") == 0
        await press(frame, "Start talking")
        await press(frame, "Accept")
        await expect(frame.locator("li.agent p")).to_have_text("Hello Li.")  # and no spoken notice
        await expect(frame.locator("#recording")).to_be_visible()
        await frame.get_by_role("textbox").press_sequentially("Slowly typed", delay=450)
        await press(frame, "中文")
        await frame.get_by_role("textbox").press("Enter")
        await expect(frame.locator("li p")).to_have_text(["Hello Li.", "Slowly typed", "Noted."])
        assert phrases.CHECK_IN["en"] not in await frame.content()
        assert stack.log.count("call began") == 1

        await page.evaluate("nevermute.close()")
        await asyncio.to_thread(stack.wait_for, "the visitor hung up", 30)
        assert await track_states(frame) == ["ended"]
        events = await page.evaluate("events")
        assert events[:4] == ["ready", "open", "idle", "connecting"]
        assert {"speaking", "listening", "close", "ended"} <= set(events)

        await page.evaluate("nevermute.reset(), nevermute.open()")
        frame = await shown_frame(page)
        await send(frame, "Anew")
        await expect(frame.locator("li p")).to_have_text(["Anew", "Noted."])
        assert "Slowly" not in str(lab.asked("big")[-1].texts)


@pytest.mark.one_browser
async def test_each_conversation_is_the_signed_in_users_until_it_is_reset(
    page, web_alone, lab, configure, monkeypatch
):
    async def say(text):
        await send(frame, text)
        await expect(frame.locator("li p").nth(-2)).to_have_text(text)
        await expect(frame.locator("#status")).to_have_text("Start talking to hear answers")
        assert "You serve Li." in str(lab.asked("big")[-1].texts)

    async def dial():
        await press(frame, "Start talking")
        await connects.get()
        return await frame.evaluate("dialled.session")

    async def is_erased(session):
        await expect(page.locator("iframe[hidden]")).to_have_count(0, timeout=5000)
        said = await page.request.post(
            f"{url}/api/run/1/say", data={"session": session, "text": "?"}
        )
        return not said.ok

    monkeypatch.setenv("SHOP_KEY", "the-key")
    lab.script("big", says("Noted."))
    origin = f"http://127.0.0.1:{(port := free_port())}"  # the same site, so the frame has storage
    access = {"allowed-origins": origin, "access-key-env": "SHOP_KEY"}
    configure(instructions="You serve {{ who }}.", **access)
    connects = await hold(page, "**/connect")
    await page.add_init_script(WATCH_EVENTS + WATCH_CONNECT)
    async with shop(url := web_alone(), port):
        await page.goto(origin)
        await page.evaluate("nevermute.open()")
        frame = await shown_frame(page)
        first = await dial()
        await page.evaluate("nevermute.close(), nevermute.open()")
        await expect(frame.locator("#status")).to_have_text("The conversation has ended")
        await say("Reopened")

        await press(frame, "New conversation")
        await page.route("**/s", lambda route: route.fulfill(status=500), times=1)
        await send(frame, "Refused")
        await expect(frame.get_by_role("alert")).to_contain_text("could not start a conversation")
        await say("Cleared")

        expired = await dial()
        assert expired != first
        await press(frame, "Hang up")
        await press(frame, "Continue")
        await page.request.post(f"{url}/api/run/1/forget", data={"session": expired})
        await say("Expired")
        await expect(frame.get_by_role("alert")).to_contain_text("this is a new one")

        replaced = await dial()
        other = (await (await page.request.post(f"{origin}/s")).json())["session"]
        await page.evaluate("session => (events = [], nevermute.open({ session }))", other)
        assert (await page.evaluate("events"))[0] == "ended"
        assert await is_erased(replaced)

        frame = await shown_frame(page)
        assert await dial() == other
        await page.reload()
        await page.evaluate("session => nevermute.open({ session }).then(nevermute.close)", other)
        await expect(page.frame_locator("iframe").locator("body")).to_have_attribute(
            "data-phase", "idle"
        )

        await page.evaluate("nevermute.reset()")
        assert await is_erased(other)
