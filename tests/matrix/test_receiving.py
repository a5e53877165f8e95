"""The transport's incoming half, against real Synapse."""

import pytest

from loopfuse.channels.matrix import timeline
from loopfuse.channels.matrix.client import HomeserverError
from loopfuse.sdk import Facts


async def test_messages_become_facts(connect, person, bot):
    room = person.create_room(bot, room_version="12")
    account = await connect(bot, userId=None)
    root = person.say(room, "hello", mention=[bot])
    person.send(
        room, {"m.relates_to": {"rel_type": "m.annotation", "event_id": root, "key": "x"}}, "m.reaction"
    )
    person.send(room, {"msgtype": "org.example.custom", "body": "custom"})
    person.say(room, "build passed", msgtype="m.notice", thread=root)
    await account.hears(bot.say(room, "mine"))

    hello, custom, notice, own = account.heard
    sent_at = person.messages(room)[0]["origin_server_ts"] / 1000
    assert hello == Facts(
        "matrix", "default", room, person.id, bot.id, False, root, "hello", mentioned=True, timestamp=sent_at
    )
    assert (custom.text, custom.mentioned) == ("custom", False)
    assert (notice.sender_is_bot, notice.thread, notice.conversation) == (True, root, room)
    assert own.sender == own.receiver == account.user_id == bot.id


async def test_history_is_not_replayed_at_start_or_at_a_quick_restart(connect, person, bot, room):
    person.say(room, "before the start")
    first = await connect(bot)
    await first.hears(person.say(room, "one"))
    await first.close()
    second = await connect(bot)
    await second.hears(person.say(room, "two"))
    assert (first.texts, second.texts) == (["one"], ["two"])


async def test_history_is_not_replayed_on_joining_or_rejoining(connect, person, bot):
    room = person.create_room(preset="public_chat")
    account = await connect(bot)
    person.say(room, "before the join")
    bot.join(room)
    person.say(room, "one")
    bot.rename(room, "A new name is a join event too")
    await account.hears(person.say(room, "two"))
    bot.leave(room)
    person.say(room, "while away")
    bot.join(room)
    await account.hears(person.say(room, "three"))
    assert account.texts == ["one", "two", "three"]


async def test_a_gap_is_filled_in_order_and_once(connect, person, bot, room, monkeypatch):
    monkeypatch.setattr(timeline, "PAGE", 4)
    new_room = person.create_room(preset="public_chat")
    person.say(new_room, "before the join")
    account = await connect(bot)
    await account.hears(person.say(room, "seen"))
    await account.disconnect()
    bot.join(new_room)
    for number in range(10):
        person.say(room, f"old room {number}")
        person.say(new_room, f"new room {number}")

    async def unreachable(*arguments, **options):
        raise ConnectionResetError

    with monkeypatch.context() as patch, pytest.raises(HomeserverError):
        patch.setattr("nio.AsyncClient.room_messages", unreachable)
        await account.transport.run()
    await account.start()
    await account.hears(person.say(room, "end"))

    def heard_in(where):
        return [facts.text for facts in account.heard if facts.conversation == where]

    assert heard_in(room) == ["seen", *(f"old room {number}" for number in range(10)), "end"]
    assert heard_in(new_room) == [f"new room {number}" for number in range(10)]


async def test_a_gap_past_the_limit_keeps_the_latest_and_says_so(
    connect, person, bot, room, monkeypatch, caplog
):
    monkeypatch.setattr(timeline, "PAGE", 2)
    monkeypatch.setattr(timeline, "MAX_CATCH_UP", 4)
    account = await connect(bot)
    await account.disconnect()
    ids = [person.say(room, str(number)) for number in range(7)]
    await account.start()
    await account.hears(ids[-1])
    assert account.texts == ["3", "4", "5", "6"]
    assert "missed over 4 events" in caplog.text


async def test_an_edit_has_its_originals_id_and_thread(connect, person, bot, room):
    root = person.say(room, "root")
    early = person.say(room, "from before the start", thread=root)
    account = await connect(bot)
    late = person.say(room, "…", msgtype="m.notice")
    person.edit(room, early, "early, edited")
    bot.edit(room, late, "by someone else")
    person.edit(room, late, "late, edited")
    await account.hears(person.say(room, "end"))
    assert [(f.id, f.thread, f.text, f.is_edit, f.sender_is_bot) for f in account.heard[1:-1]] == [
        (early, root, "early, edited", True, False),
        (late, None, "late, edited", True, True),
    ]


async def test_malformed_content_stops_nothing(connect, person, bot, room):
    account = await connect(bot)
    shapes = [
        {"m.relates_to": "a string"},
        {"m.relates_to": {"rel_type": "m.thread", "event_id": 7}},
        {"m.relates_to": {"m.in_reply_to": []}},
        {"m.mentions": {"user_ids": bot.id}},
        {"format": 1, "formatted_body": {}},
        {"msgtype": "m.image", "url": 3},
    ]
    for shape in shapes:
        person.send(room, {"msgtype": "m.text", "body": "odd"} | shape)
    person.send(room, {"algorithm": 5}, "m.room.encrypted")
    await account.hears(person.say(room, "end"))
    assert account.texts == ["odd"] * len(shapes) + [None, "end"]
    assert not any(facts.mentioned or facts.thread for facts in account.heard)


async def test_an_older_client_mentions_by_display_name(connect, person, bot, room):
    bot.rename(room, "Deploy Bot")
    account = await connect(bot)
    assert (await account.hears(person.send(room, {"msgtype": "m.text", "body": "deploy bot: go"}))).mentioned
