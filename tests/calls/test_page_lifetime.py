"""One visitor never gets another's conversation, in a real browser and a real room."""

import pytest
from playwright.async_api import expect

from agent.client.audio import write_clip
from tests.support.audio import silence
from tests.support.browser import press, send
from tests.support.stand_in import hums, says

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _quiet_visitor(lab, page, tmp_path):
    write_clip(tmp_path / "microphone.wav", silence(1))
    lab.script("big", says("Noted."))
    lab.script("voice", hums())


async def history_after(page, lab, text):
    """Sends `text`, and returns all the visitor's words that the model then got."""
    await send(page, text)
    await expect(page.locator("#captions li").last.locator("p")).to_have_text("Noted.")
    messages = lab.asked("big")[-1].body["messages"]
    return [each["content"] for each in messages if each["role"] == "user"]


async def start(page):
    await press(page, "Start talking")
    await expect(page.locator("#status")).to_have_text("Listening")


async def stored(page):
    return await page.evaluate("JSON.stringify([sessionStorage, localStorage])")


async def test_only_a_reload_in_mid_call_resumes_by_itself(page, up, lab, configure):
    configure()
    await page.goto(f"{up().url}/run/1")
    captions = page.locator("#captions li")
    await start(page)
    assert await history_after(page, lab, "one") == ["one"]
    await page.reload()
    await page.reload()  # again, while it is connecting
    await expect(page.locator("#status")).to_have_text("Listening")
    assert await history_after(page, lab, "two") == ["one", "two"]

    await press(page, "Hang up")
    await press(page, "Continue")
    assert await history_after(page, lab, "three") == ["one", "two", "three"]
    await press(page, "New conversation")
    await expect(captions).to_have_count(0)

    await start(page)
    assert await history_after(page, lab, "four") == ["four"]
    await press(page, "Hang up")
    assert await history_after(page, lab, "five") == ["five"]

    await start(page)
    await press(page, "Hang up")
    await page.reload()
    await expect(page.locator("#status")).to_have_text("Ready when you are")
    await expect(captions).to_have_count(0)
    assert await history_after(page, lab, "six") == ["six"]


async def test_a_kiosk_forgets_everything_when_a_call_ends(page, up, lab, configure):
    configure(kiosk=True)
    await page.goto(f"{up().url}/run/1")
    await start(page)
    await history_after(page, lab, "my secret")
    await page.get_by_role("textbox").fill("my draft")
    await press(page, "Hang up")
    await expect(page.locator("#captions li")).to_have_count(0)
    await expect(page.get_by_role("textbox")).to_be_empty()
    await expect(page.get_by_role("button", name="Continue")).to_be_hidden()
    assert "my " not in await stored(page)
    assert await history_after(page, lab, "next") == ["next"]
