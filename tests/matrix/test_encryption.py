"""Encrypted rooms, against real Synapse."""

import json

import nio
import pytest

from loopfuse.channels.matrix import timeline
from loopfuse.sdk import AccountError, SendError


@pytest.fixture
def friend(synapse):
    return synapse.user("friend")


@pytest.fixture
def room(friend, bot):
    return friend.create_room(bot, encrypted=True)


async def pair(connect, *users):
    """Two connected accounts. The second can encrypt for the first at once, as the first has keys by then."""
    return [await connect(user) for user in users]


async def test_text_mentions_and_threads_survive_and_keys_outlive_a_restart(connect, friend, bot, room):
    account, other = await pair(connect, bot, friend)
    root = await other.hears(await other.say(room, "private root"))
    root.thread = root.id
    heard = await account.hears(await other.say(root, "private question", mentions=(bot.id,)))
    assert (heard.text, heard.mentioned, heard.thread) == ("private question", True, root.id)
    assert (await other.hears(await account.say(heard, "private answer"))).text == "private answer"

    await account.close()
    restarted = await connect(bot)
    assert (await restarted.hears(await other.say(room, "private again"))).text == "private again"
    assert {event["type"] for event in friend.messages(room)} == {"m.room.encrypted"}
    assert "private" not in json.dumps(friend.messages(room))


async def test_a_gap_is_decrypted(connect, friend, bot, room, monkeypatch):
    monkeypatch.setattr(timeline, "PAGE", 2)
    account, other = await pair(connect, bot, friend)
    await account.disconnect()
    ids = [await other.say(room, text) for text in "abcde"]
    await account.start()
    await account.hears(ids[-1])
    assert account.texts == list("abcde")


async def test_a_malformed_event_costs_no_other_message(connect, friend, bot, room):
    account, other = await pair(connect, bot, friend)
    await account.disconnect()
    empty = dict.fromkeys(["ciphertext", "sender_key", "session_id", "device_id"], "")
    friend.send(room, {"algorithm": "m.megolm.v1.aes-sha2", **empty}, "m.room.encrypted")
    our_key = account.transport._client.olm.account.identity_keys["curve25519"]
    junk = {"algorithm": "m.olm.v1.curve25519-aes-sha2", "sender_key": ""}
    junk["ciphertext"] = {our_key: {"type": 0, "body": "!"}}
    friend.request("PUT", "/sendToDevice/m.room.encrypted/1", {"messages": {bot.id: {"*": junk}}})
    last = await other.say(room, "fine")
    await account.start()
    await account.hears(last)
    assert account.texts == [None, "fine"]


async def test_a_failed_key_claim_does_not_block_the_room(connect, friend, bot, room, monkeypatch):
    account, other = await pair(connect, bot, friend)
    keys_claim = nio.AsyncClient.keys_claim

    async def unreachable_once(*arguments):
        monkeypatch.setattr(nio.AsyncClient, "keys_claim", keys_claim)
        raise ConnectionResetError

    monkeypatch.setattr(nio.AsyncClient, "keys_claim", unreachable_once)
    assert (await account.hears(await other.say(room, "hello"))).text == "hello"


@pytest.mark.parametrize(
    ("installed", "cause"), [(True, "encryption: false"), (False, "e2e extra is missing")]
)
async def test_without_encryption_no_text_is_read_and_no_plaintext_is_sent(
    connect, friend, bot, room, monkeypatch, caplog, installed, cause
):
    other = await connect(friend)
    monkeypatch.setattr("nio.crypto.ENCRYPTION_ENABLED", installed)
    account = await connect(bot, encryption=False if installed else None)
    heard = await account.hears(await other.say(room, "private", mentions=(bot.id,)))
    assert (heard.sender, heard.text, heard.mentioned) == (friend.id, None, False)
    assert f"cannot decrypt a message in {room!r}" in caplog.text
    with pytest.raises(SendError, match=cause):
        await account.say(heard, "answer")
    assert friend.messages(room, bot) == []


async def test_a_room_that_turns_encrypted_gets_no_more_plaintext(connect, person, bot):
    room = person.create_room(bot)
    account = await connect(bot, encryption=False)
    await account.say(room, "in the clear")
    person.request("PUT", f"/rooms/{room}/state/m.room.encryption", {"algorithm": "m.megolm.v1.aes-sha2"})
    heard = await account.hears(person.say(room, "now encrypted"))
    with pytest.raises(SendError, match="the room is encrypted"):
        await account.say(heard, "answer")


async def test_another_clients_keys_are_never_overwritten(connect, bot, room, caplog):
    def published():
        return bot.request("POST", "/keys/query", {"device_keys": {bot.id: []}})["device_keys"][bot.id]

    owner = await connect(bot)
    await owner.close()
    owner.state_dir.rename(owner.state_dir.with_name("another client"))
    before = published()

    account = await connect(bot)
    assert "has keys from another client" in caplog.text
    with pytest.raises(SendError, match="the room is encrypted"):
        await account.say(room, "hello")
    with pytest.raises(AccountError, match="has keys from another client"):
        await connect(bot, encryption=True)
    assert published() == before != {}
