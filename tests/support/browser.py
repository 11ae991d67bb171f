"""Chromium, from PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-quic")


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        raise RuntimeError("chromium must be on PATH, to test the search page")
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=_QUIET) as browser,
    ):
        yield browser
