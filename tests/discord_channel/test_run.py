"""The real `loopfuse run`, with discord.py talking to the stand-in."""

import asyncio
import itertools
import time
from contextlib import asynccontextmanager
from pathlib import Path

from tests.support.discord_server import ANN, BOB, GUILD, OTHER_ROOM, PERSON, ROOM, token_of, until
from tests.support.running import loopfuse_run

# Responders are imported before any account connects, so this is early enough to redirect discord.py.
RESPONDER = """
import sys
sys.path.append({root!r})

from loopfuse import Reply
from tests.support.discord_server import redirect

redirect({url!r})

def answer(facts):
    if facts.sender_is_bot:
        return Reply("Thank you, have a great day!", mentions=(facts.sender,))
    return "at your service"
"""
THANKS = "Thank you, have a great day!"


@asynccontextmanager
async def running(folder, server, guilds, **keys):
    (folder / "chatter.py").write_text(RESPONDER.format(root=str(Path(__file__).parents[2]), url=server.url))
    tokens = {"ann": token_of(ANN), "bob": token_of(BOB), "broken": "a.revoked.token"}
    discord = {
        "allowBots": "mentions",
        "responder": {"callable": "chatter:answer"},
        "guilds": guilds,
        "accounts": {name: {"token": token} for name, token in tokens.items()},
        **keys,
    }
    with loopfuse_run(folder, {"channels": {"discord": discord}}) as run:
        for line in ("ann connected as", "bob connected as", "broken stopped: Discord rejected the token"):
            await asyncio.to_thread(run.wait_for, f"discord/{line}")
        yield run
        assert await asyncio.to_thread(run.stop) == 0
        assert [text for text in (*tokens.values(), THANKS, "logged at") if text in run.log] == []


async def ask(server, bot):
    await server.say(PERSON, "are you there?", bot)
    await until(lambda: "at your service" in server.texts(bot))


async def test_a_fast_loop_is_stopped_by_a_named_rooms_limit_and_a_person_is_answered(server, tmp_path):
    guilds = {"the-workshop": {"channels": {"general": {"botLoopProtection": {"maxEventsPerWindow": 4}}}}}
    turn_rules = {"maxBotTurns": False, "maxStaleTurns": False}
    async with running(tmp_path, server, guilds, botLoopProtection=turn_rules) as run:
        await server.say(PERSON, "this room is not listed", ANN, room=OTHER_ROOM)
        await server.say(BOB, "begin", ANN)
        assert "pair_window" in await asyncio.to_thread(run.wait_for, f"in {ROOM!r} (discord/ann) for 60 s")
        await ask(server, ANN)
    assert server.texts(ANN) == [THANKS] * 4 + ["at your service"]
    assert server.texts(BOB) == [THANKS] * 4


async def test_a_slow_polite_loop_is_stopped_by_default_and_a_person_is_answered(server, tmp_path):
    server.clock = itertools.count(time.time() - 3600, 30).__next__
    async with running(tmp_path, server, {GUILD: {}}) as run:
        await server.say(BOB, "The report is ready.", ANN)
        await asyncio.to_thread(run.wait_for, "stale_turns")
        await ask(server, ANN)
        await ask(server, BOB)
    assert 1 <= server.texts(ANN).count(THANKS) <= 5 and 1 <= server.texts(BOB).count(THANKS) <= 5
