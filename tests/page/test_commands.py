"""The addresses that the real commands print, opened in Chromium."""

import asyncio
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.support.gateway import TOKEN
from tests.support.running import loopfuse_run

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_run_logs_the_address_of_the_page(page, tmp_path):
    with loopfuse_run(tmp_path, {"gateway": {"auth": {"token": TOKEN}}}) as running:
        await page.goto(running.wait_for("its page is at").split()[-1])
        await expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        assert TOKEN not in running.log


async def test_the_demo_links_to_a_loop_that_comes_back_once_released(page, tmp_path):
    demo = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "loopfuse", "demo", "--web", "--fast"),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path), "COLUMNS": "40"},
    )
    try:
        async with asyncio.timeout(30):
            await demo.stdout.readuntil(b"http://127.0.0.1:")
            await page.goto(f"http://127.0.0.1:{(await demo.stdout.readline()).decode().strip()}")
        await expect(page.locator("#conversations")).to_contain_text("reviewer answers author")
        assert "#" not in await page.evaluate("location.href")
        await page.get_by_role("searchbox").fill("planning")
        await page.get_by_role("button", name=re.compile("Release .* in planning")).click()
        await page.mouse.move(0, 0)
        await expect(page.locator("#stops li")).to_contain_text(["will not answer", "Released"])
        demo.send_signal(signal.SIGINT)
        _, errors = await asyncio.wait_for(demo.communicate(), 30)
    finally:
        if demo.returncode is None:
            demo.kill()
            await demo.wait()
    assert (demo.returncode, errors) == (0, b"")
    assert [*tmp_path.iterdir(), *Path(os.environ["LOOPFUSE_STATE_DIR"]).iterdir()] == []
