"""What a visitor does on the page."""

import asyncio
import os

from playwright.async_api import expect

from tests.support.pictures import PNG

BROWSER = os.environ.get("TEST_BROWSER", "chromium")
WATCH_TRACKS = """{
    window.tracks = [];
    const devices = navigator.mediaDevices, open = devices?.getUserMedia.bind(devices);
    if (open) devices.getUserMedia = async (wanted) => {
        const stream = await open(wanted);
        tracks.push(...stream.getTracks());
        return stream;
    };
}"""
# Playwright cannot read a request's body in Firefox, nor see that it is aborted.
WATCH_CONNECT = """{
    const real = fetch;
    window.fetch = (url, options) => {
        if (/connect$/.test(url)) window.dialled = { ...options, ...JSON.parse(options.body) };
        return real(url, options);
    };
}"""


async def send(page, text):
    await expect(page.locator("#send")).to_be_enabled()
    await page.locator("#text").fill(text)
    await page.locator("#text").press("Enter")


async def attach(page):
    await page.set_input_files("#file", {"name": "a.png", "mimeType": "image/png", "buffer": PNG})
    await expect(page.locator("#attached")).to_be_visible()


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).first.click()


async def shown_frame(page):
    frame = await (await page.wait_for_selector("iframe:not([hidden])")).content_frame()
    await frame.wait_for_selector("body[data-phase]", state="attached")
    await frame.wait_for_load_state()
    return frame


async def track_states(page):
    """The state of each microphone track that a page with WATCH_TRACKS has opened."""
    return await page.evaluate("tracks.map(track => track.readyState)")


async def hold(page, url):
    """Leaves requests to `url` unanswered. Their routes come out of the returned queue."""
    held = asyncio.Queue()
    await page.route(url, lambda route: held.put_nowait(route))
    return held


async def sign_in(page, url, token="operator-secret", address=""):
    """Opens the console, and returns its rows of conversations."""
    await page.goto(f"{url}/console{address}")
    await page.locator("#problem input").fill(token)
    await page.keyboard.press("Enter")
    return page.locator("#calls a")
