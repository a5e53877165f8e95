"""Direct chats, aliases and invitations, against real Synapse."""

import uuid


def new_alias():
    name = uuid.uuid4().hex
    return name, f"#{name}:localhost"


async def test_only_a_room_made_as_a_direct_chat_is_direct(connect, synapse, person, bot):
    group = person.create_room(bot)
    invited = person.create_room(bot, is_direct=True)
    renamed = person.create_room(bot, is_direct=True)
    bot.rename(renamed, "One")
    bot.rename(renamed, "Two")
    listed = bot.create_room(person)
    account = await connect(bot, autoJoin="always")
    bot.request("PUT", f"/user/{bot.id}/account_data/m.direct", {person.id: [listed], "odd": 1})
    live = person.create_room(invite=[bot.id], is_direct=True)
    await account.until(lambda: live in bot.joined_rooms())

    async def is_direct(room):
        return (await account.hears(person.say(room, "hi"))).is_direct

    assert [await is_direct(room) for room in (group, invited, renamed, listed, live)] == [False, *[True] * 4]
    person.invite(invited, synapse.user("third"))
    assert not await is_direct(invited)


async def test_aliases_are_resolved_before_their_messages(connect, person, bot, caplog):
    (name, alias), (later_name, later_alias) = new_alias(), new_alias()
    room = person.create_room(bot, room_alias_name=name)
    account = await connect(bot, named_rooms=[alias, later_alias, "Ops"])
    assert account.resolved == {alias: room}
    assert f"cannot find the room {later_alias!r}" in caplog.text
    assert "cannot find the room 'Ops': write its id" in caplog.text

    later = person.create_room(bot, room_alias_name=later_name)
    await account.hears(person.say(later, "hi"))
    assert account.resolved == {alias: room, later_alias: later}


async def test_by_default_an_invitation_is_only_reported(connect, person, bot, caplog):
    room = person.create_room(invite=[bot.id])
    account = await connect(bot)
    await account.until(lambda: f"add {room!r} to autoJoinAllowlist" in caplog.text)
    assert bot.joined_rooms() == []


async def test_the_allowlist_joins_by_id_and_by_alias(connect, person, bot, caplog):
    name, alias = new_alias()
    by_id = person.create_room(invite=[bot.id])
    account = await connect(bot, autoJoin="allowlist", autoJoinAllowlist=[by_id, alias])
    by_alias = person.create_room(invite=[bot.id], room_alias_name=name)
    namesake = person.create_room(invite=[bot.id], name=alias)
    await account.until(lambda: f"invited to {namesake!r}" in caplog.text and len(bot.joined_rooms()) == 2)
    assert set(bot.joined_rooms()) == {by_id, by_alias}
