"""The demo's scripts. Only the words are scripted: when a loop stops is up to the guard."""

from __future__ import annotations

import itertools
import time

from loopfuse.cli.demo.screen import Screen
from loopfuse.cli.demo.stage import Stage
from loopfuse.core.facts import Facts
from loopfuse.core.reply import Reply


async def ticket_storm(screen: Screen, pace: float) -> None:
    """A ticket bot and an out-of-office bot set each other off."""
    tickets = itertools.count(101)
    budget = 5

    def helpdesk(heard: Facts) -> Reply:
        if "status" in (heard.text or ""):
            return Reply("Still here. Your printer is next in line.", (heard.sender,))
        return Reply(f"Ticket #{next(tickets)} opened. Can you take it?", ("autoreply",))

    def autoreply(heard: Facts) -> Reply:
        subject = (heard.text or "").partition(".")[0]
        return Reply(f"Re: {subject}. I am away today.", (heard.sender,))

    bots = {"helpdesk": helpdesk, "autoreply": autoreply}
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
    """Two assistants thank each other, far too slowly for any rate limit."""
    now = time.time()
    lines = {
        "planner": itertools.cycle(
            ["Thanks! All set.", "Great, thanks. Standing by.", "Thanks! Standing by."]
        ),
        "coder": itertools.cycle(["Done. All set here.", "Great. Standing by.", "Thanks! All set here."]),
    }

    def assistant(heard: Facts) -> Reply:
        nonlocal now
        now += 45
        if not heard.sender_is_bot:
            return Reply("Please fix the login page.", ("coder",))
        return Reply(next(lines[heard.account]), (heard.sender,))

    screen.title("A slow, polite loop", "default settings; each answer takes 45 s")
    async with Stage(screen, pace, dict.fromkeys(lines, assistant), {}, clock=lambda: now) as stage:
        await stage.pause()
        await stage.ask("maya", "planner", "The login page is broken.")
        await stage.pause(3)
        turns = sum(stage.answered[bot] for bot in lines)
        screen.conclusion(f"Stopped after {turns} bot-to-bot answers, at a pace that no rate limit notices.")


SCENES = (ticket_storm, endless_thanks)
