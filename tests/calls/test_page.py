"""The run page in headless Chromium, with a clip as its microphone."""

import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from agent.clips import SAMPLE_RATE, write_clip
from tests.support.audio import clip
from tests.support.needs import need
from tests.support.stand_in import fails, hears, hums, says

LOUDEST_SO_FAR = """() => {
    const context = new AudioContext(), analyser = context.createAnalyser();
    context.createMediaStreamSource(document.querySelector("audio").srcObject).connect(analyser);
    const samples = new Float32Array(analyser.fftSize);
    window.loudest = 0;
    setInterval(() => {
        analyser.getFloatTimeDomainData(samples);
        window.loudest = Math.max(window.loudest, ...samples);
    }, 20);
}"""


@pytest.fixture
async def page(tmp_path):
    need(chromium := shutil.which("chromium"), "Chromium is not installed")
    microphone = tmp_path / "microphone.wav"
    write_clip(microphone, bytes(2 * SAMPLE_RATE * 4) + clip("en_capital"))
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}%noloop",
    ]
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=chromium, args=flags, chromium_sandbox=os.geteuid() != 0
        )
        page = await browser.new_page(locale="en-US")
        expect.set_options(timeout=30_000)
        yield page
        await browser.close()


async def test_a_visitor_types_then_calls_and_sees_who_answered(page, up, lab, configure):
    lab.script("big", says("<b>Hello</b> there."), fails(503))
    lab.script("small", says("The capital of France is Paris."))
    lab.script("ears", hears("What is the capital of France?"))
    lab.script("voice", hums(0.05))
    configure(name="<i>Ada</i>")
    stack = up()
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", errors.append)
    await page.goto(f"{stack.url}/run/1")
    replies = page.locator("li.agent")

    await page.get_by_role("textbox").fill("Hi")
    await page.keyboard.press("Enter")
    await expect(replies.first.locator("p")).to_have_text("<b>Hello</b> there.")
    await expect(replies.first.locator("small")).to_have_text("lab:big")
    await expect(page.locator("h1")).to_have_text("<i>Ada</i>")

    await page.get_by_role("button", name="Start talking").click()
    await page.wait_for_selector("audio", state="attached")
    await page.evaluate(LOUDEST_SO_FAR)
    await expect(page.locator("li.visitor").last).to_contain_text("capital of France?")
    await expect(replies.last.locator("p")).to_have_text("The capital of France is Paris.")
    await expect(replies.last.locator("small")).to_have_text("lab:small · backup")

    assert await page.evaluate("window.loudest") > 0.05
    assert "Hi" in lab.asked("small")[-1].texts
    assert all(url.startswith("http://127.0.0.1:") for url in requested)
    assert errors == []
