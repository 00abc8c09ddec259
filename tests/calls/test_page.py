"""The run page in a headless browser, on a real LiveKit server, with a clip as its microphone."""

import asyncio
import os
import re
from pathlib import Path

import pytest
from playwright.async_api import expect

from agent.client.audio import write_clip
from tests.support.audio import clip, silence
from tests.support.browser import attach, hold, press, send
from tests.support.caller import call
from tests.support.desk import DESK
from tests.support.pictures import describes_pictures
from tests.support.stand_in import (
    DONE,
    HANG,
    calling,
    delta,
    fails,
    hears,
    hums,
    says,
    streams,
    words,
)

pytestmark = pytest.mark.slow

WATCH_MOUTH = """() => {
    const face = document.querySelector("#face");
    window.widest = 0;
    new MutationObserver(() => (window.widest = Math.max(window.widest, +face.dataset.mouth)))
        .observe(face, { attributes: true });
}"""
WATCH_STATUS = """() => {
    window.states = [];
    const { dataset } = document.body;
    new MutationObserver(() => states.at(-1) === dataset.state || states.push(dataset.state))
        .observe(document.body, { attributes: true });
}"""
REFUSE_MICROPHONE = """(navigator.mediaDevices ?? {}).getUserMedia = async () => {
    throw new DOMException("Permission denied", "NotAllowedError");
}"""
BLOCK_AUTOPLAY = """{
    const play = HTMLMediaElement.prototype.play;
    let allowed = false;
    addEventListener("click", ({ target }) => (allowed ||= target.id === "sound"), true);
    HTMLMediaElement.prototype.play = function () {
        return allowed ? play.call(this) : Promise.reject(new DOMException("", "NotAllowedError"));
    };
}"""
BLOCK_MEDIA = """{
    const Real = RTCPeerConnection, nowhere = { iceTransportPolicy: "relay" };
    window.RTCPeerConnection = class extends Real {
        constructor(config) { super({ ...config, ...nowhere }); }
        setConfiguration(config) { super.setConfiguration({ ...config, ...nowhere }); }
    };
}"""


async def reload_slowly(page):
    """As over a real network, where the old page lives on for a while."""

    async def delay(route):
        await asyncio.sleep(1)
        await route.continue_()

    await page.route(page.url, delay, times=1)
    await page.reload()


async def test_push_to_talk_by_the_button_and_the_space_bar(page, served, lab, configure):
    lab.script("big", says("It is Paris."))
    lab.script("ears", hears("What is the capital of France?"))
    lab.script("voice", hums())
    configure(**{"turn-taking": "manual"})
    await page.goto(f"{(stack := served()).url}/run/1")
    connects, status = await hold(page, "**/connect"), page.locator("#status")
    talk, box = page.get_by_role("button", name="Hold to talk"), page.get_by_role("textbox")
    await attach(page)
    await press(page, "Start talking")
    await expect(talk).to_have_attribute("aria-disabled", "true")
    await page.keyboard.down("Space")  # while it connects, and "Hang up" has the focus
    await expect(talk).to_have_attribute("aria-pressed", "false")
    await (await connects.get()).continue_()
    await expect(talk).to_have_attribute("aria-pressed", "true")
    await expect(status).to_have_text("Listening")
    await page.wait_for_function("() => microphone.style.getPropertyValue('--level') > 0.1")
    await expect(page.locator("li.visitor img")).to_be_visible()  # it goes with the first word
    await asyncio.sleep(3)  # to the end of the question
    await expect(page.locator("li.visitor p").last).to_have_text("What is the capital of France?")
    assert not any("France?" in str(x.texts) for x in lab.asked("big"))
    await page.keyboard.up("Space")
    await expect(page.locator("li p")).to_have_text(
        ["", "What is the capital of France?", "It is Paris."]
    )
    assert any("France?" in str(x.texts) and "data:image" in str(x.texts) for x in lab.asked("big"))
    await expect(status).to_have_text("Hold the button to talk")

    lab.script("ears", hears("Hi."))
    await talk.click(delay=500)
    await expect(page.locator("li.visitor p").last).to_have_text("Hi.")
    for control, key in ((talk, "Enter"), (box, "Space")):
        await control.focus()
        await page.keyboard.down(key)
        await expect(talk).to_have_attribute("aria-pressed", "true")
        await page.keyboard.up(key)
        await expect(talk).to_have_attribute("aria-pressed", "false")
    await box.press_sequentially("a b")
    await expect(box).to_have_value("a b")

    async with call(stack.url, "1") as caller:  # as `nevermute talk` does
        assert (await caller.say(clip("en_capital"))).reply == "It is Paris."


@pytest.mark.one_browser
async def test_a_caption_is_live_and_a_turn_that_goes_on_keeps_one(
    page, served, lab, configure, tmp_path
):
    speech = [silence(7), clip("en_capital"), silence(1.1), clip("en_stop"), silence(6)]
    unfinished = [clip("en_okay"), silence(0.6)] * 12
    write_clip(tmp_path / "microphone.wav", b"".join([*speech, *unfinished]))
    lab.script("big", streams(*words("Sure, "), HANG), says("Booked."))
    lab.script("ears", hears("What time is it in London?", "And in Paris?", "I want a."))
    lab.script("voice", hums())
    configure()
    await page.goto(f"{served().url}/run/1")
    await press(page, "Start talking")
    captions = ["What time is it in London? And in Paris?", "Booked.", re.compile("^I want a")]
    await expect(page.locator("li p")).to_have_text(captions)  # while that turn is still open

    await page.add_init_script(REFUSE_MICROPHONE)
    await page.reload()
    await expect(page.locator("li small").nth(2)).to_have_text("not heard")
    await send(page, "Well?")
    await expect(page.locator("li p").last).to_have_text("Booked.")
    assert "I want a" not in str(lab.asked("big")[-1].texts)


async def test_a_visitor_types_calls_reloads_and_shows_a_picture(page, up, lab, configure):
    lab.script("big", says("<b>Hello</b> there."), fails(503))
    lab.script("small", says("The capital of France is <i>Paris</i>."))
    lab.script("ears", hears("What is the capital of France?"))
    lab.script("voice", hums(0.05))
    configure(name="<i>Ada</i></script>", model={"max-attempts": 1})
    await page.goto((stack := up()).url)
    await page.get_by_role("link", name="<i>Ada</i></script>").click()
    replies, status = page.locator("li.agent"), page.locator("#status")

    await send(page, "Hi")
    await expect(replies.first.locator("p")).to_have_text("<b>Hello</b> there.")
    await expect(replies.first.locator("small")).to_have_text("lab:big")
    await expect(page.locator("h1")).to_have_text("<i>Ada</i></script>")

    await page.evaluate(WATCH_MOUTH)
    await press(page, "Start talking")
    await page.dispatch_event("#call", "click", {"detail": 2})  # a double click's second
    await expect(status).to_have_text("Listening")
    assert await page.evaluate("widest") == 0
    await expect(page.locator("li.visitor").last).to_contain_text("capital of France?")
    await expect(replies.last.locator("p")).to_have_text("The capital of France is <i>Paris</i>.")
    await expect(replies.last.locator("small")).to_have_text("lab:small · backup")
    await expect(page.locator("#face")).to_have_attribute("data-mouth", "0.00")
    assert await page.evaluate("widest") > 0.2

    await press(page, "Mute the microphone")
    await page.evaluate("dispatchEvent(new Event('beforeunload'))")  # a reload that is cancelled
    await asyncio.sleep(0.5)
    await expect(status).to_have_text("Your microphone is muted")
    await reload_slowly(page)
    await expect(status).to_have_text("Your microphone is muted")
    await asyncio.to_thread(stack.wait_for, "the visitor hung up", 30)
    await expect(replies).to_have_count(2)
    await expect(page.locator("#mute")).to_have_attribute("aria-pressed", "true")
    lab.script("big", describes_pictures)
    lab.script("small", describes_pictures)
    await attach(page)
    await send(page, "What is this?")
    await expect(replies.last.locator("p")).to_have_text("I see it.")
    assert any(
        seen.texts[1:2] == ["Hi"] and "this?" in str(seen.texts)
        for seen in lab.seen[::-1]
        if "messages" in seen.body
    )
    await press(page, "Hang up")
    await expect(page.locator("audio")).to_have_count(0)
    await press(page, "Start talking")
    await expect(page.locator("#mute")).to_be_visible()
    await expect(page.locator("#mute")).to_have_attribute("aria-pressed", "false")


@pytest.mark.one_browser
async def test_a_drill_in_mid_sentence_causes_a_handover_that_the_timeline_shows(
    page, up, lab, configure
):
    lab.script("voice", hums(0.03))
    lab.script("small", says("It closes at five."))
    lab.script("big", streams(*words("It opens at nine. "), *[0.1, delta(content=" ")] * 70, DONE))
    configure(model={"hedge-after": "20s", "timeout": "20s", "max-attempts": 1}, stt=[])
    await page.add_init_script(REFUSE_MICROPHONE)
    await page.goto(f"{up().url}/run/1")
    await press(page, "Inspector")
    await press(page, "Start talking")
    await expect(page.get_by_role("alert")).to_contain_text("The microphone was refused")
    await expect(page.locator(".health li")).to_have_count(3)

    await send(page, "When?")
    reply, steps = page.locator("li.agent").last, page.locator(".turn").first.locator("li.model")
    await expect(reply).to_contain_text("It opens")
    await press(page, "Break mid-sentence")
    await expect(reply.locator("p")).to_have_text("It opens at nine. It closes at five.")
    await expect(steps.first).to_contain_text("connection failed (a drill)")
    await expect(steps.last.locator(".tag")).to_have_text(["handover", "won"])
    await expect(page.locator(".turn footer").first).to_contain_text("first audio")

    await press(page, "Heal")
    await expect(page.locator("#inspector [aria-pressed=true]")).to_have_count(0)
    count = "One. Two. " + "".join(f"Then comes number {n}. " for n in range(3, 40))
    lab.script("big", streams(*words(count), HANG), says("Stopped."))
    await send(page, "Count")
    await expect(reply).to_contain_text("Two.")
    await attach(page)
    await send(page, "")  # while the agent speaks
    await send(page, "Stop")
    await expect(reply.locator("small")).to_have_text("lab:big")
    await expect(page.locator("li.interrupted").last).to_contain_text("One. Two.")
    assert any("Stop" in str(x.texts) and "data:image" in str(x.texts) for x in lab.asked("big"))

    lab.script(
        "big",
        streams(*words("Half an answer. It goes on for a while. Nobody hears its end. "), HANG),
        says("Again."),
    )
    await send(page, "Go on")
    await expect(reply).to_contain_text("Half an answer.")
    await page.reload()
    await expect(page.locator("#status")).to_have_text("Your microphone is off")
    lab.script("big", says("Done."))
    await send(page, "Well?")
    await expect(reply.locator("p")).to_have_text("Done.")
    known = lab.asked("big")[-1].texts
    shown = await page.locator("li p").all_inner_texts()
    since = [each.strip() for each in known[known.index("Go on") :]]
    assert shown[shown.index("Go on") : -1] == since
    await expect(page.locator("li.agent:not(.interrupted)", has_text="Half")).to_have_count(0)


@pytest.mark.one_browser
async def test_yes_and_no_answer_a_proposal_typed_and_in_a_call(page, served, lab, configure):
    async def propose(seats):
        lab.script("big", calling("book", seats=seats), says("Fine."))
        await send(page, "A table, please")
        await expect(proposal.locator("p")).to_have_text(f"Book <b>{seats}</b> seats?")
        await expect(proposal).to_be_visible()

    async def answer(name):
        await press(page, name)
        await expect(proposal).to_be_hidden()
        await expect(page.locator("li p").nth(-2)).to_have_text(name)
        await expect(page.locator("li p").last).to_have_text("Fine.")

    Path("desk.py").write_text(DESK.replace("sleep(5)", "sleep(0)"))
    configure(tools=[{"function": "desk:book", "confirm": "Book <b>{{seats}}</b> seats?"}])
    proposal = page.locator("#proposal")
    await page.add_init_script(REFUSE_MICROPHONE)
    await page.goto(f"{served().url}/run/1")
    await propose(1)
    await answer("No")
    await propose(2)
    await answer("Yes")
    await propose(3)
    await press(page, "Start talking")
    await expect(page.locator("#status")).to_have_text("Your microphone is off")
    await expect(proposal).to_be_hidden()  # it was made for typed turns

    await propose(4)
    await send(page, "No")
    await expect(proposal).to_be_hidden()
    await expect(page.locator("li p").last).to_have_text("Fine.")
    await propose(5)
    await expect(page.locator("li p").last).to_contain_text("seats?")
    await expect(page.locator("#status")).to_have_text("Your microphone is off")
    await page.reload()
    await expect(proposal).to_be_visible()
    await press(page, "中文")
    await answer("是的")
    assert Path("bookings").read_text() == "2\n5\n"

    lab.script("voice", fails(503))
    lab.script("big", says("This answer is only written, since no voice works.", gap=0.1))
    await page.evaluate(WATCH_STATUS)
    await send(page, "Hello?")
    await expect(page.locator(".notice.call")).to_contain_text("语音合成暂不可用")
    await expect(page.locator("li p").last).to_contain_text("no voice works.")
    await expect(page.locator("body")).to_have_attribute("data-state", "off")
    assert await page.evaluate("states.at(-2)") == "writing"


async def test_each_failure_explains_itself(page, web, worker, lab, configure, monkeypatch):
    monkeypatch.setenv("NEVERMUTE_ALLOWED_HOSTS", "shop.test")
    monkeypatch.setenv("NEVERMUTE_OPERATOR_TOKEN", "the operator's token")
    monkeypatch.setenv("SHOP_KEY", "the shop's key")
    plugin = {"plugin": "tests.support.plugins:Avatar", "options": {"key": "right"}}
    configure(greeting="Welcome.", face=plugin, budget="off", **{"access-key-env": "SHOP_KEY"})
    lab.script("big", says("Typed."))
    url, notices = web(), page.locator("#notices")
    await page.add_init_script(BLOCK_AUTOPLAY)
    await page.goto(f"{url.replace('127.0.0.1', 'shop.test')}/run/1")
    await expect(page.get_by_role("button", name="Inspector")).to_have_count(0)

    await press(page, "Start talking")
    await page.get_by_placeholder("Access key").fill("a typo")
    await page.keyboard.press("Enter")
    await expect(notices).to_contain_text("That key was not accepted")
    await expect(page.get_by_placeholder("Access key")).to_be_focused()
    await page.get_by_placeholder("Access key").fill("the shop's key")
    await page.keyboard.press("Enter")
    await expect(notices).to_contain_text("only to HTTPS pages and localhost")
    await expect(notices).to_contain_text("the worker is busy or not running")
    await send(page, "Anyone?")
    await expect(page.locator("li.agent p")).to_have_text("Typed.")

    worker()
    await page.add_init_script(REFUSE_MICROPHONE)  # or its question would race the greeting
    await page.evaluate("sessionStorage.clear()")
    await page.goto(f"{url}/run/1#key=the%20shop's%20key")
    await press(page, "Start talking")
    await expect(page.locator("#face")).to_have_attribute("data-face", "video")
    await expect(page.locator("li.agent p")).to_have_text("Welcome.")
    await press(page, "Turn the sound on")
    await expect(page.locator("li.agent p")).to_have_text(["Welcome.", "Welcome."])
    await press(page, "Hang up")

    await page.evaluate(f"() => {BLOCK_MEDIA}")
    await press(page, "Start talking")
    await expect(notices).to_contain_text(f"media ports ({os.environ['NEVERMUTE_MEDIA_PORTS']})")
