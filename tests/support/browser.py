"""A report in a real browser."""

import shutil
from contextlib import contextmanager

from tests.support.needs import needs

WIDE = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 740}


@contextmanager
def opened(file, viewport=WIDE):
    """The page in Chromium. It must raise no error, and load nothing but itself."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    needs(chromium, "chromium is not installed")
    from playwright.sync_api import sync_playwright

    complaints = []
    requests = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport=viewport)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        yield page
    assert complaints == []
    assert {url for url in requests if not url.startswith("data:")} == {file.as_uri()}
