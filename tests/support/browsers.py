"""A real browser, and the words that a reader finds on a page."""

import contextlib
import html
import re
import shutil

from playwright.sync_api import sync_playwright

PATIENCE = 90_000  # ms: CI machines are slow
NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
PHONE = {"width": 360, "height": 740}
# Each of these sets `window.ran` if a page lets it.
SCRIPTS = (
    "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
    "<svg onload='window.ran = 1'></svg><iframe srcdoc='<script>top.ran = 1</script>'></iframe>"
)


def installed():
    """None stands for Playwright's own. The headless shell needs a quarter of the CPU time."""
    names = "chromium-headless-shell", "chromium", "chromium-browser"
    return next(filter(None, map(shutil.which, names)), None)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=installed(), args=[NO_OTHER_HOST])
        with contextlib.closing(browser):
            yield browser


def tab(browser, **options):
    page = browser.new_page(**options)
    page.set_default_timeout(PATIENCE)
    return page


def words(page):
    """Without tags, since colouring splits a line of code among them."""
    page = re.sub(r"(?s)<style>.*?</style>", "", page)
    page = re.sub(r"</(?:p|pre|div|li)>", " ", page)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())
