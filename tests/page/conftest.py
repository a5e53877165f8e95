import shutil

import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.support.programs import skip_unless_ci

# Chromium would otherwise call its maker at every start.
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

expect.set_options(timeout=20_000)


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def browser():
    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        skip_unless_ci("chromium is not on PATH; on Debian run: sudo apt-get install chromium")
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *_QUIET])
        yield launched
        await launched.close()


@pytest_asyncio.fixture(loop_scope="session")
async def page(browser):
    """A fresh tab. A script error in it, or a breach of the Content-Security-Policy, fails the test."""
    tab, errors = await browser.new_page(), []
    tab.on("pageerror", errors.append)
    tab.on("console", lambda said: errors.append(said.text) if _is_fault(said) else None)
    yield tab
    await tab.close()
    assert errors == []


def _is_fault(said):
    return said.type == "error" and not said.text.startswith("WebSocket connection to")
