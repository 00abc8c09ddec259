"""The console in a real browser."""

import re
import signal

import httpx
import pytest
from playwright.async_api import expect

from agent.launcher.ports import free_port
from agent.storage.schema import NO_WORKER
from tests.support.browser import press
from tests.support.caller import call
from tests.support.stored_calls import store_call, store_odd_calls

pytestmark = pytest.mark.slow


@pytest.fixture
def http(start, configure, monkeypatch):
    configure(budget="off")
    monkeypatch.setenv("NEVERMUTE_OPERATOR_TOKEN", "operator-secret")
    monkeypatch.setenv("LIVEKIT_API_SECRET", "livekit-secret")
    monkeypatch.setenv("NEVERMUTE_ALLOWED_HOSTS", "shop.test")
    server = start("web", "--port", port := free_port(), until="serving http")
    token = {"Authorization": "Bearer operator-secret"}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=token, timeout=30) as client:
        client.server = server.process
        yield client


async def unlocked(page, http):
    await page.goto(f"{http.base_url}/console")
    await page.get_by_label("Operator token").fill("operator-secret")
    await press(page, "Unlock")
    return page.locator("#calls a")


async def test_the_bad_calls_are_found_among_many(page, http):
    store_odd_calls(http)
    for number in range(60):
        store_call(http, f"good-{number}", cost=2.415)
    rows = await unlocked(page, http)
    await expect(rows).to_have_count(50)
    await expect(page.locator("#health .tag")).to_have_text(["not checked"] * 4)
    await page.get_by_role("link", name="Older").click()
    await page.reload()
    await expect(rows).to_have_count(16)
    await expect(rows.filter(has_text="/run/2")).to_contain_text("–")
    await page.get_by_role("link", name="Newer").click()
    await expect(rows).to_have_count(50)

    await page.locator("#plots p a", has_text="failed").click()
    await expect(rows).to_contain_text(["1 unheard", "1 failed"])
    await rows.first.click()
    await expect(page.locator("#call")).to_contain_text("no recogniser heard it")
    await press(page, "Clear filters")
    await page.get_by_role("searchbox").fill("退款")
    await page.get_by_role("searchbox").press("Enter")
    await expect(rows).to_have_count(1)
    await page.go_back()
    await expect(rows).to_have_count(50)
    await expect(page.locator("#costs")).to_contain_text("$144.95")

    await page.go_forward()
    await expect(rows).to_have_count(1)
    await page.get_by_role("searchbox").press("Escape")
    await expect(rows).to_have_count(50)
    await page.goto(f"{http.base_url}/console?outcome=odd")
    await expect(page.locator("#calls")).to_contain_text("outcome")
    await press(page, "Clear filters")
    await expect(rows).to_have_count(50)


async def test_heartbeats_move_no_row_and_redraw_no_turn(page, http):
    for name in ("first", "second"):
        store_call(http, name, update={"ending": None})
    rows = await unlocked(page, http)
    await rows.last.click()
    turn = await page.wait_for_selector("#call .turn")
    store_call(http, "first", update={"ending": None, "turn": None})
    store_call(http, "dead", update={"ending": NO_WORKER})
    await expect(rows).to_contain_text(["live", "live", "agent lost"])
    await expect(rows.nth(1)).to_have_attribute("href", "#first")
    assert await turn.is_visible()


async def test_errors_stay_old_data_is_marked_and_the_token_is_kept_apart(page, http):
    store_call(http, "live", update={"ending": None})
    await (await unlocked(page, http)).click()
    await page.get_by_placeholder("Make the agent say").fill("Hello")
    await press(page, "Say it")
    error = page.locator("#call header [role=alert]")
    await expect(error).to_contain_text("no LiveKit server")

    http.server.send_signal(signal.SIGSTOP)
    await expect(page.locator("#problem")).to_contain_text("What you see is from")
    http.server.send_signal(signal.SIGCONT)
    await expect(page.locator("#problem")).to_be_hidden()
    await expect(error).to_be_visible()

    await page.goto(f"{http.base_url}/run/1#key=another")
    await page.goto(f"{http.base_url}/console")
    await expect(page.locator("#calls a")).to_have_count(1)
    await press(page, "Sign out")
    await expect(page.get_by_label("Operator token")).to_be_visible()


async def test_say_it_is_said_once_or_gives_an_error(page, web, worker, configure):
    configure()
    agent = worker()
    async with call(url := web(), "1") as caller:
        await page.goto(f"{url}/console#{caller.room.name}")
        await (box := page.get_by_placeholder("Make the agent say")).fill("We close soon.")
        await page.get_by_role("button", name="Say it").dblclick()
        await expect(page.locator("#call .turn")).to_contain_text("the operator's words")
        assert (await caller.answer()).reply == "We close soon."

        await expect(box).to_be_empty()
        await box.fill("Anyone?")
        for job in agent.descendants():
            job.kill()
        await press(page, "Say it")
        dead_or_removed = re.compile("did not reply|no agent is in")
        await expect(page.locator("#call header [role=alert]")).to_contain_text(dead_or_removed)
        await expect(box).to_have_value("Anyone?")
