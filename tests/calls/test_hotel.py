"""examples/hotel from its one command, in a browser, with stand-ins for the models."""

import asyncio
import shutil
import sys
from pathlib import Path

import httpx
import pytest
import yaml
from playwright.async_api import expect

from agent.client.audio import write_clip
from agent.launcher.ports import free_port
from agent.text import phrases
from tests.support.audio import silence
from tests.support.browser import press, send
from tests.support.processes import eventually, running
from tests.support.stand_in import calling, hears, hums, says

pytestmark = pytest.mark.slow

HOTEL = Path(__file__).parents[2] / "examples" / "hotel"
TOOL_FOR = {
    "table": calling("book_table", day="2100-03-06", at="19:00", people=2),
    "manager": calling("ask_for_staff", reason="<b>cold</b> shower"),
    "Bye": calling("end_call", goodbye="Sleep well."),
}


async def front_desk(request, seen):
    last = seen.body["messages"][-1]
    if "Summarise" in seen.texts[0]:
        return await says("She booked dinner.")(request, seen)
    asked = (call for word, call in TOOL_FOR.items() if word in last["content"].split("]")[-1])
    return await next(asked, says("It is done."))(request, seen)


@pytest.fixture
def hotel(lab, tmp_path, livekit_program):
    lab.script("big", front_desk)
    lab.script("ears", hears(""))
    lab.script("voice", hums())
    write_clip(tmp_path / "microphone.wav", silence(1))
    folder, port = shutil.copytree(HOTEL, tmp_path / "hotel"), free_port()
    config = yaml.safe_load(
        (HOTEL / "nevermute.yaml").read_text("utf-8").replace("8090", f"{port}")
    )
    config["providers"] = {"lab": {"base-url": lab.url}}
    config["projects"][1] |= {"stt": "lab:ears", "tts": "lab:voice", "embeddings": "off"}
    config["projects"][1]["model"] = {"primary": "lab:big", "fallback": []}
    (folder / "nevermute.yaml").write_text(yaml.safe_dump(config))
    command = [sys.executable, folder / "run.py", "--port", str(free_port())]
    with running(command, tmp_path / "hotel.log") as started:
        started.wait_for("The hotel's site is at")
        started.wait_for("Open http")
        yield f"http://localhost:{port}"


async def test_a_guest_books_is_handed_over_and_reaches_the_crm(page, hotel, lab):
    await page.goto(hotel)
    await press(page, "Ada Chen, room 412")
    desk = await (await page.wait_for_selector("iframe")).content_frame()
    replies, status = desk.locator("li.agent p"), desk.locator("#status")
    await press(desk, "Start talking")
    await expect(replies.first).to_contain_text("Hello Ada Chen, this is the front desk.")

    await send(desk, "A table for two, please")
    await expect(desk.locator("#captions article")).to_contain_text("booking 1, under Ada Chen")
    await expect(replies.last).to_have_text("It is done.")
    assert "Ada Chen, who is in room 412" in lab.asked("big")[0].texts[0]

    await send(desk, "I want the manager")
    await expect(status).to_have_text("Waiting for a person")
    await expect(replies.last).to_have_text(phrases.HANDING_OVER["en"])
    await asyncio.to_thread(eventually, lambda: "Open the" in httpx.get(f"{hotel}/staff").text)
    await page.reload()  # the guest keeps the call, and their place in the queue
    desk = await (await page.wait_for_selector("iframe")).content_frame()
    replies, status = desk.locator("li.agent p"), desk.locator("#status")
    await expect(status).to_have_text("Waiting for a person")
    await asyncio.to_thread(
        eventually, lambda: httpx.get(f"{hotel}/staff").text.count("Open the") == 2
    )
    await (staff := await page.context.new_page()).goto(f"{hotel}/staff")
    await expect(staff.locator("ul")).to_contain_text("waiting (<b>cold</b> shower)")
    await staff.get_by_role("link", name="Open the call").first.click()
    await expect(staff.locator("#call")).to_contain_text("asks for a person")
    await press(staff, "Take over")
    await expect(staff.locator("#handover")).to_contain_text("A table for two, please")
    await expect(status).to_have_text("A member of staff has joined")
    await expect(desk.locator("audio")).to_have_count(2)
    await expect(staff.locator("#handover audio")).to_have_count(2)

    asked = len(lab.asked("big"))
    await send(desk, "Are you a person?")
    await expect(staff.locator("#handover")).to_contain_text("Are you a person?")
    await expect(staff.locator("#call")).to_contain_text("Are you a person?")  # the agent has it
    await press(staff, "Hand back")
    await expect(replies.last).to_have_text(phrases.BACK_AGAIN["en"])
    assert len(lab.asked("big")) == asked

    await send(desk, "Bye")
    await expect(replies.last).to_have_text("Sleep well.")
    await expect(status).to_have_text("The conversation has ended")
    await asyncio.to_thread(eventually, lambda: "end_call" in httpx.get(f"{hotel}/staff").text, 20)
    await staff.goto(f"{hotel}/staff")
    await expect(staff.locator("ul")).to_contain_text("She booked dinner. book_table")
    await page.reload()
    await expect(page.locator("li")).to_have_text("Dinner for 2, 2100-03-06 19:00")
    assert (await page.request.post(f"{hotel}/crm", data={})).status == 401
