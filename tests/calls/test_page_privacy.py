"""The next person at a browser finds nothing of the last. Real browser, and no LiveKit server."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from aiohttp import web as server
from aiohttp.test_utils import TestServer as Site
from playwright.async_api import expect

from agent.launcher.ports import free_port
from tests.support.browser import BROWSER, WATCH_TRACKS, press, send, shown_frame
from tests.support.photos import astronaut, sample
from tests.support.processes import eventually
from tests.support.stand_in import says
from tests.support.tiny_glb import tiny_glb

pytestmark = pytest.mark.slow

# A call stays at "Connecting…". Each request's body is kept, and so is the last answer's session.
WATCH_REQUESTS = """{
    const real = fetch;
    window.bodies = [];
    window.fetch = async (url, options) => {
        if (/(connect|say)$/.test(url)) bodies.push(JSON.parse(options.body));
        if (/connect$/.test(url)) return new Promise(() => {});
        const response = await real(url, options);
        const keep = (text) => (window.session = /"session": ?"(\\w+)/.exec(text)?.[1]);
        if (/say$/.test(url)) response.clone().text().then(keep);
        return response;
    };
}"""

WITHOUT_WEBGL = """{
    const { prototype } = HTMLCanvasElement, real = prototype.getContext;
    prototype.getContext = function (kind) { return kind === "2d" ? real.call(this, kind) : null; };
}"""


@pytest.fixture
def shop(page, web_alone, lab, configure, monkeypatch):
    """A site with the widget on each page. `/?session=…` gives it that `data-session`."""

    @asynccontextmanager
    async def shop(**settings):
        async def home(request):
            given = "".join(f' data-{name}="{value}"' for name, value in request.query.items())
            html = f'<script src="{url}/widget.js" data-project="1"{given}></script>'
            if link := request.query.get("frame"):
                source = f"{url}/run/1#session={link}"
                html = f'<iframe src="{source}" allow="microphone" height="600"></iframe>'
            return server.Response(text=f"<!doctype html>{html}", content_type="text/html")

        async def new_session(_):
            await site.may_issue.wait()
            return server.json_response({"session": issue()})

        def issue():
            issued = httpx.post(f"{url}/api/run/1/sessions", headers=operator).json()
            site.issued.append(issued["session"])
            return issued["session"]

        def is_open(session):
            body = {"session": session, "text": "?"}
            return httpx.post(f"{url}/api/run/1/say", json=body, headers=operator).is_success

        async def have_ended(*sessions):
            return await asyncio.to_thread(eventually, lambda: not any(map(is_open, sessions)), 10)

        origin = f"http://127.0.0.1:{(port := free_port())}"  # the same site: the frame has storage
        configure(**{"allowed-origins": origin}, **settings)
        url, app = web_alone(), server.Application()
        site = SimpleNamespace(url=url, origin=origin, issued=[], may_issue=asyncio.Event())
        site.issue, site.is_open, site.have_ended = issue, is_open, have_ended
        site.may_issue.set()
        app.add_routes([server.get("/", home), server.post("/s", new_session)])
        await page.context.add_init_script(WATCH_TRACKS + WATCH_REQUESTS)
        async with Site(app, port=port):
            yield site

    operator = {"Authorization": "Bearer the-token"}
    monkeypatch.setenv("NEVERMUTE_OPERATOR_TOKEN", "the-token")
    monkeypatch.setenv("SHOP_KEY", "the-key")
    lab.script("big", says("Noted."))
    return shop


async def chat(page, text):
    await send(page, text)
    await expect(page.locator("#status")).to_have_text("Start talking to hear answers")


async def opened(page):
    await page.evaluate("nevermute.open()")
    return await shown_frame(page)


async def test_reset_reaches_earlier_pages_and_other_tabs(page, shop):
    async with shop(**{"access-key-env": "SHOP_KEY"}) as site:
        tab = await page.context.new_page()
        await tab.goto(f"{site.origin}/?session-url=/s")
        await chat(await opened(tab), "In another tab")
        await page.bring_to_front()
        await page.goto(f"{site.origin}/?session={site.issue()}")  # its panel is never opened
        await page.goto(f"{site.origin}/?session={site.issue()}")
        await chat(await opened(page), "My secret")
        await page.evaluate("void (window.isCached = true)")

        await page.goto(site.origin)
        assert all(map(site.is_open, site.issued))
        await page.evaluate("nevermute.reset()")
        assert await site.have_ended(*site.issued)
        for each in (tab, page):
            await expect(each.locator("iframe")).to_have_count(0)
        await page.wait_for_function("!JSON.stringify(localStorage).includes('session')")

        await page.evaluate("history.back()")
        await page.wait_for_function("location.search && window.nevermute")
        assert await page.evaluate("window.isCached") or BROWSER == "firefox"
        frame = await opened(page)
        await send(frame, "What did I say?")
        await expect(frame.get_by_role("alert")).to_be_visible()
        assert "secret" not in await frame.content()
        calls = await page.request.get(
            f"{site.url}/api/calls.jsonl", headers={"Authorization": "Bearer the-token"}
        )
        assert "My secret" in await calls.text()  # the business keeps its records


async def test_a_call_does_not_follow_to_the_next_page_nor_outlive_a_sign_out(page, shop):
    async def call():
        await press(frame, "Start talking")
        await press(frame, "Accept")
        await expect(frame.locator("#mute")).to_be_visible()

    async with shop(notice="We keep a transcript.", **{"access-key-env": "SHOP_KEY"}) as site:
        address = f"{site.origin}/?session={site.issue()}"
        await page.goto(address)
        await chat(frame := await opened(page), "My secret")
        await call()
        for leave in (lambda: page.goto(f"{address}&page=2"), page.reload):
            await leave()
            frame = await opened(page)
            await expect(frame.locator("li p")).to_have_text(["My secret", "Noted."])
            await expect(frame.locator("#status")).to_have_text("Ready when you are")
            assert await frame.evaluate("tracks.length") == 0
            await call()

        # The frame gets no time to hear of it, and saves its captions.
        await page.evaluate("addEventListener('pagehide', () => nevermute.reset())")
        await page.goto("about:blank")
        assert await site.have_ended(*site.issued)
        await page.goto(address)
        frame = await opened(page)
        await send(frame, "What did I say?")
        await expect(frame.get_by_role("alert")).to_be_visible()
        assert "secret" not in await frame.content()
        assert "secret" not in await frame.evaluate("JSON.stringify(sessionStorage)")


async def test_the_widget_explains_a_failure_and_keeps_its_signed_in_guest(page, shop):
    async def fails_to_open():
        await launcher.click()
        await expect(page.get_by_role("alert")).to_contain_text("could not start")
        await expect(page.locator("iframe")).to_have_count(0)

    launcher = page.get_by_role("button", name="Talk to")
    async with shop() as site:
        await page.goto(f"{site.origin}/?session-url=/missing")
        await fails_to_open()

        await page.goto(f"{site.origin}/?session={(session := site.issue())}")
        await page.evaluate("document.body.style.cssText = 'transform: scale(1); height: 300vh'")
        await expect(launcher).to_be_in_viewport()
        await page.route("**/run/1", lambda route: route.fulfill(status=502, body="Bad"), times=1)
        await fails_to_open()

        await launcher.click()
        frame = await shown_frame(page)
        await frame.wait_for_function("() => document.hasFocus()")
        await page.keyboard.press("Escape")
        await launcher.click()
        await chat(frame, "I am the guest")
        for _ in range(2):
            await press(frame, "Start talking")
            await expect(frame.locator("#status")).to_have_text("Connecting…")
            await page.evaluate("nevermute.close(), nevermute.open()")
            await expect(frame.locator("#status")).to_have_text("The conversation has ended")
        await send(frame, "Still me")
        await expect(frame.locator("li p")).to_have_text(
            ["I am the guest", "Noted.", "Still me", "Noted."]
        )
        assert await frame.evaluate("bodies.map(body => body.session)") == [session] * 4
        assert not await frame.evaluate("bodies.some(body => body.told_of_recording)")


async def test_a_plain_frame_that_is_given_the_same_session_resumes_its_call(page, shop):
    async with shop(top={"records": {"audio": True}}) as site:
        await page.goto(address := f"{site.origin}/?frame={site.issue()}")
        await press(frame := await shown_frame(page), "Start talking")
        await press(frame, "Accept")
        await page.goto(f"{address}&page=2")
        await expect((frame := await shown_frame(page)).locator("#status")).to_have_text(
            "Reconnecting…"
        )
        await expect(frame.locator("#mute")).to_be_visible()
        assert await frame.evaluate("tracks.length") == 1
        await expect(frame.locator("#recording")).to_be_visible()
        await frame.wait_for_function("() => bodies[0]?.told_of_recording")

        # As if recording was turned on during the call.
        await frame.evaluate("""addEventListener("pagehide", () => {
            const key = Object.keys(sessionStorage).find((key) => key.endsWith("saved"));
            const saved = JSON.parse(sessionStorage[key]);
            saved.conversation.wasToldOfRecording = false;
            sessionStorage[key] = JSON.stringify(saved);
        })""")
        await page.reload()
        frame = await shown_frame(page)
        await expect(frame.get_by_role("dialog")).to_contain_text("will be recorded")
        assert await frame.evaluate("[tracks.length, bodies.length]") == [0, 0]


async def test_no_session_is_left_behind(page, shop):
    async with shop() as site:
        await page.goto(site.origin)  # an anonymous visitor leaves the page
        await chat(frame := await opened(page), "Hello")
        anonymous = await frame.evaluate("session")
        assert site.is_open(anonymous)
        await page.goto(f"{site.origin}/?session-url=/s")
        assert await site.have_ended(anonymous)

        site.may_issue.clear()  # a session arrives after the sign-out
        async with page.expect_request("**/s"):
            await page.evaluate("void nevermute.open()")
        await page.evaluate("nevermute.reset()")
        site.may_issue.set()
        assert await asyncio.to_thread(eventually, lambda: site.issued)
        assert await site.have_ended(*site.issued)

        await page.goto(f"{site.origin}/?session={site.issue()}")  # the network is down
        await page.evaluate(
            "fetch = () => Promise.reject(), navigator.sendBeacon = () => false, nevermute.reset()"
        )
        assert site.is_open(site.issued[-1])
        await page.goto(site.origin)
        assert await site.have_ended(*site.issued)


async def test_a_kiosk_leaves_no_undo_history_language_clipboard_or_consent(page, shop):
    async def press_keys(*keys):
        await box.focus()
        for key in keys:
            await page.keyboard.press(key)
            await expect(box).to_have_value("", timeout=500)

    async with shop(kiosk=True, top={"records": {"audio": True}}) as site:
        await page.goto(address := f"{site.url}/run/1")
        await (box := page.locator("#text")).press_sequentially("My secret")
        await box.press("Enter")
        await expect(page.locator("#status")).to_have_text("Start talking to hear answers")
        await box.press_sequentially("My draft")
        for key in ("Control+a", "Control+c", "Backspace", "x"):
            await box.press(key)
        await press(page, "中文")
        await press(page, "开始对话")
        await expect(page.get_by_role("dialog")).to_contain_text("本次通话将被录音")
        assert await page.evaluate("tracks.length") == 0
        await press(page, "同意")
        await expect(page.get_by_text("录音中")).to_be_visible()
        await page.wait_for_function("() => bodies[1]?.told_of_recording")
        zone = await page.evaluate("Intl.DateTimeFormat().resolvedOptions().timeZone")
        assert await page.evaluate("bodies.map(body => body.timezone)") == [zone, zone]
        await press(page, "挂断")

        await expect(page.locator("#status")).to_have_text("Ready when you are")
        await press_keys(*["Control+z"] * 5, *["Control+y", "Control+Shift+z"] * 3, "Control+v")
        assert page.url == address
        assert await site.have_ended(await page.evaluate("session"))
        await chat(page, "The next visitor")
        await expect(page.locator("#recording")).to_be_hidden()

        await page.evaluate("void (fetch = () => Promise.reject())")
        await press(page, "Start talking")
        await press(page, "Accept")
        await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        await press(page, "Start talking")  # by someone else, who finds the call failed
        await expect(page.get_by_role("dialog")).to_contain_text("This call will be recorded")


@pytest.mark.one_browser
async def test_a_photo_is_the_only_person_shown_and_a_refused_one_is_explained(page, shop):
    astronaut().save("lily.png")
    async with shop(face="lily.png") as site:
        await page.goto(site.url)
        await expect(page.locator(".stage canvas")).to_be_visible()
        await page.add_init_script(WITHOUT_WEBGL)
        await page.get_by_role("link").click()
        await expect(page.locator("#face")).to_have_attribute("data-face", "still")

        sample("chelsea.png").save("lily.png")
        await page.reload()
        await expect(page.locator("#face")).to_have_attribute("data-face", "portrait")
        await expect(page.get_by_role("alert")).to_have_count(0)
        await page.set_extra_http_headers({"Authorization": "Bearer the-token"})
        await page.reload()
        await expect(page.get_by_role("alert")).to_contain_text("no face was found")


async def test_a_keyed_projects_face_shows_once_the_visitor_is_let_in(page, shop):
    async def fetches_face(status):
        await page.wait_for_function("status => faces.includes(status)", arg=status)

    if not await page.evaluate("!!document.createElement('canvas').getContext('webgl2')"):
        pytest.skip("this browser has no WebGL, and so fetches no face")
    Path("guide.glb").write_bytes(tiny_glb("jawOpen"))
    await page.add_init_script("""{
        const real = fetch;
        window.faces = [];
        window.fetch = async (...request) => {
            const response = await real(...request);
            if (/glb$/.test(response.url)) faces.push(response.status);
            return response;
        };
    }""")
    async with shop(face="guide.glb", **{"access-key-env": "SHOP_KEY"}) as site:
        await page.goto(f"{site.url}/run/1")
        await send(page, "Hello")
        for key, status in (("wrong", 401), ("the-key", 200)):
            await expect(page.locator(".notice.face")).to_have_count(0)
            await page.get_by_placeholder("Access key").fill(key)
            await page.keyboard.press("Enter")
            await fetches_face(status)
            await expect(page.locator(".secret small, li.agent p")).to_be_visible()

        await page.evaluate("sessionStorage.clear()")
        await page.goto("about:blank")
        await page.goto(f"{site.url}/run/1#session={site.issue()}")
        await expect(page.locator("#face")).to_have_attribute("data-face", "avatar")
