"""What the transport makes of each kind of gateway event, through discord.py."""

import itertools
import time

import pytest

from loopfuse import Dispatcher
from loopfuse.channels.discord.content import PLURALKIT
from loopfuse.sdk import AccountError, RetryError
from loopfuse.sdk.supervisor import Supervisor
from tests.support.discord_server import (
    ANN,
    BOB,
    GUILD,
    OTHER_ROOM,
    PERSON,
    ROOM,
    channel,
    edited,
    guild,
    mention,
    role_of,
    snowflake,
    token_of,
    until,
    user,
)

HOOK = user("any persona", bot=True)
PROXY = {"webhook_id": HOOK["id"], "application_id": PLURALKIT}
PREVIEW = {"type": "article", "url": "https://example.org", "title": "A page's own title"}
COMMAND = {
    "type": 20,
    "webhook_id": BOB["id"],
    "application_id": BOB["id"],
    "interaction_metadata": {"id": "1"},
}


@pytest.mark.parametrize(
    ("author", "fields", "sender", "is_bot"),
    [
        (PERSON, {"type": 19}, PERSON, False),
        (BOB, {}, BOB, True),
        (BOB, COMMAND, BOB, True),
        ({**HOOK, "bot": False}, {"webhook_id": HOOK["id"]}, HOOK, True),
        (HOOK, PROXY, HOOK, False),
        (ANN, {}, ANN, True),
        (HOOK, {"webhook_id": HOOK["id"], "application_id": ANN["id"]}, ANN, True),
    ],
    ids=["person", "bot", "command", "webhook", "pluralkit", "own echo", "own webhook"],
)
async def test_who_wrote_it(server, account, author, fields, sender, is_bot):
    await server.say(author, "hello", **fields)
    [facts] = await account.news()
    assert (facts.sender, facts.sender_is_bot, facts.receiver) == (sender["id"], is_bot, ANN["id"])


async def test_joins_pins_thread_starters_and_poll_results_are_nobodys(server, account):
    for kind in (6, 7, 18, 21, 24, 46, 999):
        await server.say(PERSON, "", type=kind)
    assert await account.news() == []


@pytest.mark.parametrize(
    ("author", "text", "fields", "mentioned"),
    [
        (BOB, mention(ANN), {"mentions": [ANN]}, True),
        (BOB, f"<@!{ANN['id']}>", {"mentions": [ANN]}, True),
        (PERSON, "a reply", {"type": 19, "mentions": [ANN]}, True),
        (BOB, "a reply", {"type": 19, "mentions": [ANN]}, False),
        (BOB, f"{mention(ANN)} is quoted, and not pinged", {}, False),
        (PERSON, "@everyone", {"mention_everyone": True}, False),
        (PERSON, "its role", {"mention_roles": [role_of(ANN)]}, True),
        (PERSON, "another bot", {"mention_roles": [role_of(BOB)], "mentions": [BOB]}, False),
    ],
    ids=itertools.count(),  # the texts hold ids that differ from run to run
)
async def test_what_is_a_mention(server, account, author, text, fields, mentioned):
    await server.say(author, text, **fields)
    assert [facts.mentioned for facts in await account.news()] == [mentioned]


async def test_text_includes_all_that_the_author_wrote_and_no_link_preview(server, account):
    embed = {
        "title": "b",
        "description": "c",
        "fields": [{"name": "d", "value": "e"}],
        "footer": {"text": "f"},
    }
    layout = [{"type": 17, "components": [{"type": 10, "content": "g"}]}]
    files = [{"filename": "image.png", "description": "h"}]
    poll = {"question": {"text": "Lunch?"}, "answers": [{"poll_media": {"text": "Yes"}}]}
    await server.say(BOB, "a", embeds=[embed, PREVIEW], components=layout, attachments=files)
    await server.say(PERSON, "", message_snapshots=[{"message": {"content": "forwarded"}}])
    await server.say(PERSON, "", poll=poll)
    await server.say(BOB, "", attachments=[{"filename": "image.png"}])
    texts = [facts.text for facts in await account.news()]
    assert texts == ["\n".join("abcdefgh"), "forwarded", "Lunch?\nYes", None]


async def test_an_edit_has_its_originals_id_and_a_preview_is_no_edit(server, account):
    said = await server.say(BOB, "see https://example.org")
    await server.push("MESSAGE_UPDATE", {**said, "embeds": [PREVIEW]})
    await server.push("MESSAGE_UPDATE", {"id": said["id"], "channel_id": ROOM, "embeds": [PREVIEW]})
    await server.push("MESSAGE_UPDATE", edited(said, "never mind", embeds=[PREVIEW]))
    assert [(facts.id, facts.is_edit, facts.text) for facts in await account.news()] == [
        (said["id"], False, "see https://example.org"),
        (said["id"], True, "never mind"),
    ]


async def test_a_deferred_command_arrives_once_it_has_its_text(server, account):
    thinking = await server.say(BOB, "", flags=128, **COMMAND)
    await server.push("MESSAGE_UPDATE", {**thinking, "flags": 0, "content": "42"})
    await server.push("MESSAGE_UPDATE", edited(thinking, "43", flags=0))
    assert [(facts.text, facts.is_edit) for facts in await account.news()] == [("42", False), ("43", True)]


async def test_a_message_that_pluralkit_posts_again_arrives_once(server, account):
    await server.say(PERSON, "k: what time is it?")
    await server.say(HOOK, "what time is it?", **PROXY)
    await server.say(HOOK, "what time is it?", room=OTHER_ROOM, **PROXY)
    assert [(facts.sender, facts.conversation) for facts in await account.news()] == [
        (PERSON["id"], ROOM),
        (HOOK["id"], OTHER_ROOM),
    ]


async def test_an_uncached_thread_is_placed_in_its_room_and_order_is_kept(server, account):
    thread = await server.open_thread(OTHER_ROOM, announced=False)
    await server.say(PERSON, "first", room=thread)
    await server.say(PERSON, "second")
    assert [(facts.parent, facts.conversation, facts.thread) for facts in await account.news()] == [
        (GUILD, OTHER_ROOM, thread),
        (GUILD, ROOM, None),
    ]


async def test_a_message_from_an_uncached_guild_is_no_direct_message(server, account):
    thread, elsewhere = await server.open_thread(announced=False), snowflake()
    await server.say(PERSON, "hello", room=thread, guild=elsewhere)
    assert [(facts.parent, facts.is_direct) for facts in await account.news()] == [(elsewhere, False)]


async def test_a_message_that_cannot_be_read_or_placed_is_skipped_and_logged(server, account, caplog):
    await server.say(PERSON, "private words", room=snowflake())
    await server.say({}, "private words")
    assert await account.news() == []
    assert "View Channel" in caplog.text and "KeyError" in caplog.text and "private" not in caplog.text


async def test_missed_messages_arrive_after_a_resume_with_their_own_times(server, account):
    await server.ask_to_reconnect()
    times = [int(time.time()) - 600, int(time.time()) - 300]
    for server.clock in (lambda: times[0], lambda: times[1]):
        await server.say(BOB, "while you were away")
    assert [facts.timestamp for facts in await account.news()] == times
    assert len(server.sessions) == 1


@pytest.mark.parametrize("cut", ["ask_to_reconnect", "end_sessions"])
async def test_health_follows_the_librarys_own_reconnecting(server, monkeypatch, cut):
    monkeypatch.setattr("loopfuse.sdk.account.ROUTINE_GAP_SECONDS", 0)
    async with Supervisor(Dispatcher({"channels": {"discord": {"token": token_of(ANN)}}})) as supervisor:
        await until(lambda: supervisor.health()[0].state == "connected" and server.sessions)
        async with server.door:
            await getattr(server, cut)()
            await until(lambda: supervisor.health()[0].state == "reconnecting")
            assert "gateway was lost" in supervisor.health()[0].problem
        await until(lambda: supervisor.health()[0].state == "connected")


async def test_a_refused_intent_names_the_fix_and_the_fix_works(server, connect):
    server.grants_message_content = False
    with pytest.RaisesGroup(pytest.RaisesExc(AccountError, match="Message Content intent.*messageContent")):
        await (await connect()).task
    assert (await connect(intents={"messageContent": False})).user_id == ANN["id"]


async def test_a_gateway_that_is_down_is_tried_again(server, connect):
    server.gateway_is_up = False
    with pytest.RaisesGroup(pytest.RaisesExc(RetryError, match="cannot reach Discord's gateway")):
        await (await connect()).task


async def test_names_are_resolved_unless_they_fit_several(server, connect, caplog):
    second, shared, voice, slashed, late = (snowflake() for _ in range(5))
    server.guilds[0]["channels"].append(channel(voice, "General", kind=2))
    server.guilds.append(guild(second, "R/D", [channel(shared, "general"), channel(slashed, "🔬-lab")]))
    expected = {
        "the-workshop": GUILD,
        "The Workshop/general": ROOM,
        f"{GUILD}/#ops": OTHER_ROOM,
        "*/ops": OTHER_ROOM,
        "R/D": second,
        "R/D/lab": slashed,
    }
    account = await connect(*expected, "*/general", "the-workshop/later")
    assert account.resolved == expected
    assert f"'*/general': it fits {ROOM}, {shared}" in caplog.text

    # A guild that takes the name later does not take its place, and a channel made later is found.
    namesake, its_room = snowflake(), snowflake()
    await server.push("GUILD_CREATE", guild(namesake, "The Workshop", [channel(its_room, "later")]))
    await server.say(PERSON, "hello", guild=namesake, room=its_room)
    await account.news()
    assert account.resolved == expected
    await server.push("CHANNEL_CREATE", {**channel(late, "later"), "guild_id": GUILD})
    await server.say(PERSON, "hello", room=late)
    await account.news()
    assert account.resolved == {**expected, "the-workshop/later": late}
