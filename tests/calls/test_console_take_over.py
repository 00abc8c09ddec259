"""The console's controls of a live call, in a real browser and a real room."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.support.browser import WATCH_TRACKS, press, send, sign_in, track_states
from tests.support.caller import call
from tests.support.staff import nevermute

pytestmark = pytest.mark.slow

# With no GPU, a moving face slows every tab.
HIDE_FACE = "addEventListener('load', () => (document.getElementById('face').hidden = true))"


async def console_of(name, context, url):
    command = ("token", "create", name, "--project", "1", "--role", "take-over")
    token = await asyncio.to_thread(nevermute, *command)
    await (page := await context.new_page()).add_init_script(WATCH_TRACKS)
    await (await sign_in(page, url, token)).click()
    return page, page.locator("#handover")


async def test_two_people_know_of_each_other_and_one_follows_a_reload(
    page, served, configure, monkeypatch
):
    configure()
    monkeypatch.setenv("NEVERMUTE_OPERATOR_TOKEN", "operator-secret")
    url, status = served().url, page.locator("#status")
    await page.add_init_script(HIDE_FACE)
    await page.goto(f"{url}/run/1")
    await press(page, "Start talking")
    await expect(status).to_have_text("Listening")
    mei, her_panel = await console_of("Mei", page.context, url)
    await press(mei, "Take over")
    first_call = await mei.locator("#call header code").inner_text()
    await expect(her_panel.get_by_role("link")).to_have_text(first_call)
    await mei.keyboard.press("Enter")
    await expect(her_panel.get_by_role("button", name="Unmute")).to_be_visible()
    assert await mei.evaluate("tracks.map(track => track.enabled)") == [False]

    leo, his_panel = await console_of("Leo", page.context, url)
    async with leo.expect_event("dialog") as asked:
        leo.once("dialog", lambda dialog: dialog.accept())
        await press(leo, "Take over")
    assert (await asked.value).message == "Already in this call: Mei. Join too?"
    await expect(his_panel).to_contain_text("Also in this call: Mei.")
    await expect(her_panel).to_contain_text("Also in this call: Leo.")
    await press(leo, "Leave")
    await expect(her_panel).not_to_contain_text("Also in this call")
    assert await track_states(leo) == ["ended"]

    await page.reload()
    await expect(her_panel).to_contain_text("The visitor is back")
    await expect(her_panel.get_by_role("link")).not_to_have_text(first_call)
    await expect(status).to_have_text("A member of staff has joined")
    await send(page, "Still there?")
    await expect(her_panel).to_contain_text("Still there?")
    assert await mei.evaluate("tracks.map(x => [x.enabled, x.readyState])") == [[False, "live"]]

    await press(page, "Hang up")
    await expect(her_panel).to_contain_text("The visitor has left")
    await mei.evaluate("{ const now = performance.now(); performance.now = () => now + 31e3; }")
    await expect(her_panel).to_contain_text("The visitor left, and did not come back.")
    assert await track_states(mei) == ["ended"]
    await press(mei, "Close")
    await expect(her_panel).to_be_hidden()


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
