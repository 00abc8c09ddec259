"""The console in a real browser."""

import asyncio
import csv
import json
import re
import signal
import time
from datetime import date, timedelta
from pathlib import Path

import httpx
import pytest
from playwright.async_api import expect

from agent.launcher.ports import free_port
from agent.storage.schema import (
    CONNECTION_BROKE,
    IDLE_ENDING,
    LOST_ENDINGS,
    NO_WORKER,
    Step,
    TurnRecord,
)
from tests.support.browser import press, sign_in
from tests.support.processes import eventually
from tests.support.recordings import beep, store_recording
from tests.support.staff import nevermute
from tests.support.stand_in import fails, says
from tests.support.stored_calls import store_call, store_odd_calls
from web.phone import calls as telephone

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PHONE = {"width": 360, "height": 740}


@pytest.fixture
def http(start, configure, monkeypatch):
    fields = {"booked": "boolean, whether a table was booked", "party": "integer"}
    configure(budget="off", extract=fields, top={"records": {"audio": True}})
    monkeypatch.setenv("NEVERMUTE_OPERATOR_TOKEN", "operator-secret")
    monkeypatch.setenv("LIVEKIT_API_SECRET", "livekit-secret")
    monkeypatch.setenv("NEVERMUTE_ALLOWED_HOSTS", "shop.test")
    server = start("web", "--port", port := free_port(), until="serving http")
    token = {"Authorization": "Bearer operator-secret"}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=token, timeout=30) as client:
        client.server = server.process
        yield client


async def downloaded(page, button):
    async with page.expect_download() as download:
        await press(page, button)
    return Path(await (await download.value).path()).read_bytes()


async def is_wider_than_the_window(page):
    return await page.evaluate("document.documentElement.scrollWidth > innerWidth")


async def test_the_bad_calls_are_found_among_many(page, http):
    store_odd_calls(http)
    for number in range(60):
        store_call(http, f"good-{number}", cost=2.415)
    rows = await sign_in(page, http.base_url)
    await expect(rows).to_have_count(50)
    await expect(page.locator("#health .tag")).to_have_text(["not checked"] * 4)
    await expect(page.locator("#count")).to_have_text("66 conversations")
    await rows.last.scroll_into_view_if_needed()
    await page.get_by_role("link", name="Older").click()
    await expect(rows).to_have_count(16)
    await expect(rows.first).to_be_in_viewport()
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
    await expect(rows.locator("mark")).to_have_text(["退款"])
    await expect(page.locator("#count")).to_have_text("1 conversation")
    await page.go_back()
    await expect(rows).to_have_count(50)
    await expect(page.locator("#costs")).to_contain_text("$144.95")

    await page.go_forward()
    await expect(rows).to_have_count(1)
    await page.get_by_role("searchbox").press("Escape")
    await expect(rows).to_have_count(50)
    await page.goto(f"{http.base_url}/console?outcom=odd")
    await expect(page.locator("#calls")).to_contain_text("outcom: unknown")
    await press(page, "Clear filters")
    await expect(rows).to_have_count(50)

    await page.get_by_role("searchbox").fill("good-42")
    await page.keyboard.press("Enter")
    await expect(rows).to_have_count(1)
    await press(page, "Clear filters")
    since, until = page.get_by_label("From", exact=True), page.get_by_label("To", exact=True)
    await since.fill(str(date.today() + timedelta(days=1)))
    await expect(rows).to_have_count(0)
    await since.fill(str(date.today() - timedelta(days=1)))
    await until.fill(today := str(date.today()))
    await page.reload()
    await expect(until).to_have_value(today)
    await expect(rows).to_have_count(50)


async def test_heartbeats_move_no_row_and_redraw_no_turn(page, http):
    for name in ("first", "second"):
        store_call(http, name, update={"ending": None})
    rows = await sign_in(page, http.base_url)
    await rows.last.click()
    turn = await page.wait_for_selector("#call .turn")
    store_call(http, "first", update={"ending": None, "turn": None})
    store_call(http, "dead", update={"ending": NO_WORKER})
    await expect(rows).to_contain_text(["live", "live", "agent lost"])
    await expect(rows.nth(1)).to_have_attribute("href", "#first")
    assert await turn.is_visible()

    await page.get_by_label("Outcome").select_option("failed")
    await expect(rows).to_contain_text(["agent lost"])
    store_call(http, "chat", update={"kind": "typed", "ending": None, "handover": "waiting"})
    await page.get_by_role("link", name="chat asks for a person").click()
    await expect(page.locator("#call")).to_contain_text("cannot be taken over")


async def test_errors_stay_old_data_is_marked_and_the_token_is_kept_apart(page, http):
    store_call(http, "live", update={"ending": None})
    await (await sign_in(page, http.base_url)).click()
    await (box := page.get_by_placeholder("Make the agent say")).fill("Hello")
    assert (await box.bounding_box())["width"] > 400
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


async def test_outcomes_are_counted_and_exported_and_only_the_operator_erases(page, http, lab):
    for call, visitor, booked in (
        ("a", "+8613800000000", True),
        ("b", "c/7", False),
        ("c", "c/7", True),
    ):
        summary = f"<b>{call}</b> rang."
        lab.script("big", says(json.dumps({"summary": summary, "booked": booked, "party": 2})))
        ticket = {"visitor_id": visitor, "context": {"note": "x" * 300}}
        store_call(http, call, ticket=ticket, update={"is_complete": True})
        eventually(lambda path=f"/api/calls/{call}": http.get(path).json()["extracted"])
    store_call(http, "live", update={"ending": None})
    store_call(http, "foreign", project="2")
    token = await asyncio.to_thread(nevermute, "token", "create", "Mei", "--project", "1")
    await page.set_viewport_size(PHONE)
    rows, detail = await sign_in(page, http.base_url, token), page.locator("#call")
    await expect(page.locator("#member")).to_have_text("Mei may view")
    await expect(rows).to_have_count(4)
    await rows.first.click()
    await expect(detail.locator("header button")).to_have_text(["Back to the list"])

    await expect(page.locator("#counts a")).to_have_text(["yes 2", "no 1", "2 3"])
    await expect(page.locator("#counts")).to_contain_text("total 6")
    await page.get_by_role("link", name="yes 2").click()
    await expect(rows).to_contain_text(["<b>c</b> rang.", "<b>a</b> rang."])
    await expect(page.locator("#counts")).to_contain_text("total 4")
    table = csv.DictReader((await downloaded(page, "Export CSV")).decode("utf-8-sig").splitlines())
    lines = (await downloaded(page, "Export JSON Lines")).splitlines()
    assert [row["id"] for row in table] == [json.loads(line)["id"] for line in lines] == ["a", "c"]
    await page.get_by_role("link", name="booked: yes ×").click()

    await page.get_by_label("Visitor's id or number").fill("c/7")
    await page.keyboard.press("Enter")
    await expect(rows).to_have_count(2)
    await rows.first.press("Enter")
    await expect(detail).to_be_focused()
    await expect(detail.locator("header")).to_be_in_viewport()
    await expect(detail.locator("dd")).to_contain_text(["c/7", "xxx", "<b>c</b> rang.", "yes", "2"])
    assert not await is_wider_than_the_window(page)
    await expect(detail.get_by_role("button")).to_have_text(
        ["Back to the list", "Export their data"]
    )
    exported = json.loads(await downloaded(page, "Export their data"))
    assert {call["id"] for call in exported["calls"]} == {"b", "c"}

    await asyncio.to_thread(nevermute, "token", "revoke", "Mei")
    await expect(page.locator("#problem")).to_contain_text("has been revoked")
    await page.locator("#problem input").fill("operator-secret")
    await page.keyboard.press("Enter")
    page.once("dialog", lambda dialog: dialog.accept())
    await press(page, "Erase their data")
    await expect(rows).to_have_count(0)
    assert {call["id"] for call in http.get("/api/calls").json()["calls"]} == {
        "a",
        "live",
        "foreign",
    }


def store_waits(http, call, began):
    """Three turns, which end 4, 14 and 24 s after `began`. The second has a failover."""
    late = Step(stage="model", name="lab:big", outcome="timeout", started=0, duration=1)
    backup = late.model_copy(update={"outcome": "ok", "started": 1, "why": "primary failed"})
    for at, reason, chance, wait, steps in (
        (4, "words", 0.92, 0.25, []),
        (14, "dictation", 0.1, 1.5, [late, backup]),
        (24, "button", None, None, []),
    ):
        facts = {"wait_reason": reason, "finished_chance": chance, "planned_wait": wait}
        timing = {"at": began + at, "speech_seconds": 2, "confirmed": wait, "first_audio": 2}
        turn = TurnRecord(
            id=f"{call}-{at}", source="speech", heard=reason, steps=steps, **facts | timing
        )
        store_call(http, call, update={"turn": turn, "ending": None})


async def test_a_turn_plays_from_its_place_and_a_refresh_does_not_stop_it(page, http):
    store_waits(http, "heard", began := time.time() - 30)
    store_recording(http, "heard", beep(2, 2), beep(38, 2), began=began)
    await (await sign_in(page, http.base_url)).click()
    wave, turns = page.get_by_role("slider", name="Recording"), page.locator("#call .turn")
    await expect(wave).to_have_attribute("aria-valuetext", "0:00 / 0:40")
    box = await wave.bounding_box()

    async def seconds_of(mark):
        found = [await each.bounding_box() for each in await wave.locator(mark).all()]
        return [round(40 * (each["x"] - box["x"]) / box["width"]) for each in found]

    async def audio(name):
        return await page.locator(".player audio").evaluate(f"audio => audio.{name}")

    assert [await seconds_of(x) for x in (".said", ".wait", ".failover")] == [
        [2, 12, 22],
        [4, 14, 24],
        [15],
    ]
    assert http.get("/api/audit").json() == []

    await turns.nth(1).click()
    await expect(wave).to_have_attribute("aria-valuenow", re.compile("^1[3-9]$"))
    await expect(page.locator(".playing")).to_contain_text("dictation")
    store_call(http, "heard", heard="One more", at=began + 35)
    await expect(turns).to_have_count(4)
    assert not await audio("paused")
    await wave.click(position={"x": box["width"] / 8, "y": 20})
    await page.keyboard.press("Space")
    assert await audio("paused")
    assert 4.9 < await audio("currentTime") < 10
    await page.keyboard.press("End")
    await page.keyboard.press("ArrowLeft")
    await expect(wave).to_have_attribute("aria-valuenow", "35")
    assert (await downloaded(page, "Download")).startswith(b"OggS")
    assert [line["action"] for line in http.get("/api/audit").json()] == ["listen"]


def every_ending():
    files = [*ROOT.glob("agent/call/*.py"), ROOT / "web/takeover.py"]
    written = {x for file in files for x in re.findall(r'\b_?end\("([^"]+)"', file.read_text())}
    unanswered = (telephone.BUSY, telephone.NO_ANSWER, telephone.FAILED, telephone.NO_AGENT_FREE)
    return {*written, *LOST_ENDINGS, *unanswered, CONNECTION_BROKE, IDLE_ENDING}


async def test_waits_handovers_and_endings_are_told_in_both_languages(page, http, lab):
    store_waits(http, "told", time.time() - 30)
    for order, state in enumerate(("waiting", "joined", "returned", "joined"), 1):
        change = {
            "handover": state,
            "handover_order": order,
            "handover_reason": "a refund" * (order == 1),
        }
        store_call(http, "told", update=change | {"turn": None, "ending": None})
    at = http.get("/api/calls/told").json()["handovers"][2]["at"] - 0.001
    back = TurnRecord(id="back", source="agent", reply="I'm back.", at=at)
    store_call(http, "told", update={"turn": back, "ending": None})
    await sign_in(page, http.base_url, address="#told")
    after_return = page.locator(".entry:has(.returned) + .entry")
    await expect(after_return).to_contain_text("I'm back.")
    await expect(page.locator(".why")).to_have_text(
        [
            "The visitor sounded finished (92% likely), so the agent waited for 0.25 s of silence."
            " The turn ended 0.25 s after their last word.",
            re.compile(r"a number or a spelling \(10% .* 1.50 s of silence"),
            "The visitor let go of the talk button.",
        ]
    )
    await expect(page.locator(".turn .when")).to_have_text([re.compile(r"^\d+:\d\d:\d\d")] * 4)
    await expect(page.locator(".handover p")).to_have_text(
        [
            "A person was asked for · a refund",
            "A person joined",
            "The agent had the call again",
            "A person joined",
        ]
    )

    for number, ending in enumerate(endings := every_ending()):
        store_call(http, str(number), session="secret-told", update={"ending": ending})
    await page.goto(f"{http.base_url}/console?lang=zh#told")
    await expect(titles := page.locator("#call h3")).to_have_count(len(endings) + 1)
    told = (await titles.all_inner_texts())[1:] + await page.locator(".why").all_inner_texts()
    assert [text for text in told if re.search("[a-z]", text)] == []
    lab.script("big", fails(401))
    lab.script("small", says("Hello."))
    http.post("/api/run/1/say", json={"text": "Hi"})
    await expect(page.locator("#health small").first).to_contain_text("暂停使用")
