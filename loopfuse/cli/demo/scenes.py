"""The demo's scripts. Only the words are scripted: when a loop stops is up to the guard."""

from __future__ import annotations

import time

from loopfuse.cli.demo.bots import polite_bots, ticket_bots
from loopfuse.cli.demo.screen import Screen
from loopfuse.cli.demo.stage import Stage
from loopfuse.core.facts import Facts
from loopfuse.core.reply import Reply


async def ticket_storm(screen: Screen, pace: float) -> None:
    bots, budget = ticket_bots(), 5
    screen.title("A fast loop", f"here each bot may answer the other {budget} times a minute")
    async with Stage(screen, pace, bots, {"maxEventsPerWindow": budget, "maxStaleTurns": False}) as stage:
        await stage.pause()
        await stage.ask("maya", "helpdesk", "The printer is jammed again.")
        await stage.pause(3)
        screen.title("During the cooldown", "people are never stopped")
        await stage.ask("maya", "helpdesk", "What is the status?")
        await stage.pause()
        turns, to_maya = sum(stage.answered[bot] for bot in bots), stage.answered["maya"]
        screen.conclusion(
            f"Stopped after {turns} bot-to-bot answers. maya asked twice and got {to_maya} answers."
        )


async def endless_thanks(screen: Screen, pace: float) -> None:
    """Far too slow for any rate limit."""
    now = time.time()
    bots = polite_bots()

    def slowly(heard: Facts) -> Reply:
        nonlocal now
        now += 45
        return bots[heard.account](heard)

    screen.title("A slow, polite loop", "default settings; each answer takes 45 s")
    async with Stage(screen, pace, dict.fromkeys(bots, slowly), {}, clock=lambda: now) as stage:
        await stage.pause()
        await stage.ask("maya", "planner", "The login page is broken.")
        await stage.pause(3)
        turns = sum(stage.answered[bot] for bot in bots)
        screen.conclusion(f"Stopped after {turns} bot-to-bot answers, at a pace that no rate limit notices.")


SCENES = (ticket_storm, endless_thanks)
