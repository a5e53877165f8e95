"""`loopfuse demo`: scripted bots and people, and the real channel, dispatcher and guard."""

from __future__ import annotations

import asyncio
import io
import logging
import sys

from loopfuse.cli.demo.scenes import SCENES
from loopfuse.cli.demo.screen import Screen


def play(*, fast: bool, web: bool) -> None:
    # The screen or the page tells of each trip, so the guard's warning would only repeat it.
    logging.basicConfig(level=logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    if web:
        from loopfuse.cli.demo.web import play_on_page

        asyncio.run(play_on_page(Screen(), pace=0.1 if fast else 1.0))
    else:
        asyncio.run(_play(Screen(), pace=0.0 if fast else 1.0))


async def _play(screen: Screen, pace: float) -> None:
    screen.opening()
    for scene in SCENES:
        await scene(screen, pace)
    screen.closing()
