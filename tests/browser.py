"""Opening a file in the system's Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from servers import lacking


@contextmanager
def opened(path):
    """The page, which must raise no error and ask for nothing but its own file."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        lacking("Chromium")
    with sync_playwright() as playwright:
        browser, faults = playwright.chromium.launch(executable_path=program), []
        page = browser.new_page(viewport={"width": 1280, "height": 1000}, offline=True)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on(
            "request", lambda request: request.url.partition("#")[0] != path.as_uri() and faults.append(request.url)
        )
        page.goto(path.as_uri())
        yield page
        browser.close()
    assert faults == []


def drawn(holder):
    """The titles of the charts that have marks in them."""
    return holder.locator(
        "figure:has(svg path, svg circle, svg rect[fill]:not(.chosen, [fill=transparent])) figcaption"
    ).all_text_contents()
