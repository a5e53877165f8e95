"""`protect()` on real discord.py clients."""

import asyncio
from contextlib import AsyncExitStack

import discord
import pytest
from discord.ext import commands

from loopfuse import Guard, Reason, protect
from loopfuse.channels.discord.content import PLURALKIT
from loopfuse.sdk import ProtectError
from loopfuse.sdk.testing import ManualClock
from tests.support.discord_server import ANN, BOB, PERSON, ROOM, edited, token_of, until, user
from tests.support.stores import redis_server

KINDS = [discord.Client, commands.Bot, commands.AutoShardedBot]
NO_TURN_RULES = {"maxBotTurns": False, "maxStaleTurns": False}


def limited(**limits):
    return {"channels": {"discord": {"botLoopProtection": limits}}}


def new_bot(kind=commands.Bot):
    intents = discord.Intents(guilds=True, messages=True, message_content=True)
    sharding = {"shard_count": 1} if kind is commands.AutoShardedBot else {}
    bot = kind(command_prefix="!", intents=intents, guild_ready_timeout=0.02, **sharding)
    bot.seen = []

    @bot.event
    async def on_message(message):
        bot.seen.append(message.content)

    return bot


def chatter(kind, answer):
    """A bot with no caution: it answers whoever mentions it."""
    bot = new_bot(kind)

    @bot.event
    async def on_message(message):
        if message.author != bot.user and bot.user in message.mentions:
            text = answer if message.author.bot else "at your service"
            await message.channel.send(f"{message.author.mention} {text}")

    return bot


@pytest.fixture
async def start():
    async def start(bot, identity=ANN):
        await bot.login(token_of(identity))
        connection = asyncio.create_task(bot.connect())
        stack.callback(connection.cancel)
        stack.push_async_callback(bot.close)
        await until(bot.is_ready)
        return bot

    async with AsyncExitStack() as stack:
        yield start


async def settled(server, bot):
    """What its on_message saw since the last call."""
    await server.say(PERSON, "that is all")
    await until(lambda: "that is all" in bot.seen)
    seen, bot.seen = bot.seen[:-1], []
    return seen


async def use_up_budget(server, **own):
    await server.say(own.pop("author", ANN), "ours", **own)
    await server.say(BOB, "passes")


@pytest.mark.parametrize("kind", KINDS)
async def test_a_fast_loop_is_stopped_and_a_person_is_answered(server, start, kind):
    ann = chatter(kind, "your turn")
    guard = protect(ann, limited(**NO_TURN_RULES))
    await start(ann)
    await start(chatter(discord.Client, "your turn"), BOB)
    await server.say(BOB, "begin", ANN)
    [stop] = await until(lambda: guard.status().stopped)
    await server.say(PERSON, "hello", ANN)
    await until(lambda: "at your service" in server.texts(ANN))
    assert server.texts(ANN) == ["your turn"] * 20 + ["at your service"]
    assert stop.reason is Reason.PAIR_WINDOW


@pytest.mark.parametrize("in_thread", [False, True])
async def test_a_slow_polite_loop_is_stopped_until_a_person_speaks(server, start, in_thread):
    clock = ManualClock()
    server.clock = lambda: clock.advance(30) or clock()
    ann, trips = chatter(commands.Bot, "Thank you, have a great day!"), []
    guard = protect(ann, Guard(clock=clock))
    guard.on_trip(trips.append)
    await start(ann)
    await start(chatter(discord.Client, "You are welcome, talk soon!"), BOB)
    thread = await server.open_thread() if in_thread else None
    await server.say(BOB, "The report is ready.", ANN, room=thread or ROOM)
    await until(lambda: trips)
    assert [(t.reason, t.conversation, t.thread) for t in trips] == [(Reason.STALE_TURNS, ROOM, thread)]
    assert len(server.texts(ANN)) <= 5

    await server.say(PERSON, "hello", ANN, room=thread or ROOM)
    await until(lambda: "at your service" in server.texts(ANN))
    assert guard.status().stopped == ()


@pytest.mark.parametrize("kind", KINDS[1:])
async def test_nothing_sees_a_suppressed_message_or_its_edits_even_if_attached_late(server, start, kind):
    bot, met = new_bot(kind), []

    class Watcher(commands.Cog):
        @commands.Cog.listener()
        async def on_message(self, message):
            met.append(("cog", message.content))
            await bot.invoke(await bot.get_context(message))  # unlike process_commands, for bots too

        @commands.Cog.listener()
        async def on_raw_message_edit(self, raw):
            met.append(("raw edit", raw.message.content))

        @commands.Cog.listener()
        async def on_message_delete(self, message):
            met.append(("delete", message.content))

        @commands.command()
        async def go(self, context):
            met.append(("command", context.message.content))

    async def on_message_edit(before, after):
        met.append(("edit", after.content))

    await bot.add_cog(Watcher())
    await start(bot)
    protect(bot, limited(maxEventsPerWindow=1))
    bot.add_listener(on_message_edit)
    waiting = asyncio.create_task(bot.wait_for("message", check=lambda message: "two" in message.content))

    await server.say(ANN, "ours")
    for text in ("!go one", "!go two"):
        said = await server.say(BOB, text)
        await server.push("MESSAGE_UPDATE", {**said, "embeds": [{"type": "link"}]})
        await server.push("MESSAGE_UPDATE", edited(said, text))
        if "two" in text:
            assert await settled(server, bot) == ["ours", "!go one"]
            assert [message.content for message in bot.cached_messages if "two" in message.content] == []
        await server.push("MESSAGE_DELETE", said)
    await settled(server, bot)
    assert {how for how, text in met if "one" in text} == {"cog", "command", "raw edit", "edit", "delete"}
    assert [how for how, text in met if "two" in text] == [] and not waiting.done()
    waiting.cancel()


async def test_people_and_system_messages_pass_in_order_during_a_stop(server, start):
    bot, proxy = await start(new_bot()), user("persona", bot=True)
    protect(bot, limited(maxEventsPerWindow=1))
    await use_up_budget(server)
    for number in range(3):
        await server.say(BOB, "suppressed")
        await server.say(PERSON, f"person {number}")
        await server.say(proxy, f"proxied {number}", webhook_id=proxy["id"], application_id=PLURALKIT)
        await server.say(BOB, f"pin {number}", type=6)
    passed = [f"{who} {number}" for number in range(3) for who in ("person", "proxied", "pin")]
    assert await settled(server, bot) == ["ours", "passes", *passed]


async def test_a_bot_that_only_listens_sees_all_of_a_busy_feed(server, start):
    bot = await start(new_bot())
    protect(bot)
    for _ in range(50):
        await server.say(BOB, "alert")
    assert await settled(server, bot) == ["alert"] * 50


async def test_a_post_through_its_own_webhook_is_its_own(server, start):
    bot, persona = await start(new_bot()), user("persona", bot=True)
    protect(bot, limited(maxEventsPerWindow=1))
    await use_up_budget(server, author=persona, webhook_id=persona["id"], application_id=ANN["id"])
    await server.say(BOB, "suppressed")
    assert await settled(server, bot) == ["ours", "passes"]


async def test_a_backlog_with_repeats_is_no_burst(server, start):
    clock = server.clock = ManualClock()
    bot = await start(new_bot())
    protect(bot, Guard(limited(maxEventsPerWindow=3, **NO_TURN_RULES), clock=lambda: 2e9))
    await server.say(ANN, "ours")
    await server.ask_to_reconnect()
    for _ in range(10):
        clock.advance(30)
        await server.push("MESSAGE_CREATE", await server.say(BOB, "missed"))
    assert await settled(server, bot) == ["ours"] + ["missed"] * 20


async def test_a_fault_lets_the_message_through_and_the_bot_stays_online(server, start, caplog):
    bot = await start(new_bot())
    protect(bot, Guard(limited(maxEventsPerWindow=1), clock=lambda: 1 / 0))
    await use_up_budget(server)
    await server.say(BOB, "passes too")
    assert await settled(server, bot) == ["ours", "passes", "passes too"]
    assert "ZeroDivisionError" in caplog.text


def test_a_missing_hook_raises_and_leaves_the_bot_as_it_was():
    bot = new_bot()
    del bot._connection.parsers["MESSAGE_UPDATE"]
    before = dict(bot._connection.parsers)
    with pytest.raises(ProtectError, match="parsers"):
        protect(bot)
    assert bot._connection.parsers == before


async def test_a_stop_in_a_shared_store_outlasts_the_bot_and_holds_no_person_up(server, start):
    with redis_server() as store:
        config = {"store": {"url": store.url}, **limited(maxEventsPerWindow=3, **NO_TURN_RULES)}
        ann, bob = chatter(commands.Bot, "ping"), chatter(discord.Client, "pong")
        trips, first_guard = [], protect(ann, config)
        first_guard.on_trip(trips.append)
        await start(ann)
        await start(bob, BOB)
        await server.say(BOB, "begin", ANN)
        await until(lambda: trips)
        await ann.close()
        await bob.close()
        first_guard.close()

        again = new_bot()
        guard = protect(again, config)
        await start(again)
        await server.say(BOB, "still there?")
        await server.say(user("444", bot=True), "another bot")
        await until(lambda: again.seen)
        assert await settled(server, again) == ["another bot"]

        store.stall()
        await server.say(user("555", bot=True), "waits for the store")
        await server.say(PERSON, "does not")
        await until(lambda: len(again.seen) == 2)
        assert again.seen == ["does not", "waits for the store"]
        guard.close()
