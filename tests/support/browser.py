"""What a visitor does on the page."""

import os

from playwright.async_api import expect

BROWSER = os.environ.get("TEST_BROWSER", "chromium")


async def send(page, text):
    await expect(page.locator("#send")).to_be_enabled()
    await page.get_by_role("textbox").fill(text)
    await page.get_by_role("textbox").press("Enter")


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).first.click()
