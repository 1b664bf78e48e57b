"""Opening a file, or a server's page, in the system's Chromium."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from servers import lacking


@contextmanager
def opened(place, expected=()):
    """The page, which must ask for nothing but its own file or server, and log no error but those expected."""
    is_file = isinstance(place, Path)
    address = place.as_uri() if is_file else place
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        lacking("Chromium")
    with sync_playwright() as playwright:
        browser, faults = playwright.chromium.launch(executable_path=program), []
        page = browser.new_page(viewport={"width": 1280, "height": 1000}, offline=is_file)
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto(address)
        yield page
        browser.close()
    assert [fault for fault in faults if not any(text in str(fault) for text in expected)] == []


def rows_of(holder, rows="tbody tr"):
    """The texts of the cells of each row, in the tables within something."""
    texts = "rows => rows.map(row => [...row.children].map(cell => cell.textContent.trim()))"
    return holder.locator(rows).evaluate_all(texts)


def drawn(holder):
    """The titles of the charts that have marks in them."""
    return holder.locator(
        "figure:has(svg path, svg circle, svg rect[fill]:not(.chosen, [fill=transparent])) figcaption"
    ).all_text_contents()
