"""Tokens and passwords, against real Synapse."""

import asyncio

import pytest

from loopfuse.sdk import AccountError, RetryError
from tests.support.synapse import PASSWORD


def devices(user):
    return {device["device_id"] for device in user.request("GET", "/devices")["devices"]}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"accessToken": "syt_secret"}, "rejected accessToken"),
        ({"accessToken": None, "password": "secret"}, "check userId and password"),
        ({"userId": "@other:localhost"}, "but userId is '@other:localhost'"),
    ],
)
async def test_bad_credentials_stop_the_account(connect, bot, keys, cause):
    with pytest.raises(AccountError, match=cause) as raised:
        await connect(bot, **keys)
    assert "secret" not in str(raised.value)


async def test_a_url_that_is_no_homeserver_is_named(connect, synapse, bot):
    with pytest.raises(RetryError, match="check the homeserver URL"):
        await connect(bot, homeserver=f"{synapse.url}/element")


async def test_a_token_revoked_while_running_stops_the_account(connect, person, bot, room):
    account = await connect(bot)
    bot.request("POST", "/logout", {})
    person.say(room, "this ends the long poll")
    with pytest.raises(RetryError, match="M_UNKNOWN_TOKEN"):
        await asyncio.wait_for(account.task, 30)
    with pytest.raises(AccountError, match="rejected accessToken"):
        await account.start()


async def test_a_password_login_keeps_its_device_and_its_token_private(connect, bot):
    keys = {"userId": bot.id[1:].partition(":")[0], "accessToken": None, "password": PASSWORD}
    await (await connect(bot, **keys)).close()
    before = devices(bot)
    account = await connect(bot, **keys)
    assert (account.user_id, devices(bot)) == (bot.id, before)
    assert [file.stat().st_mode & 0o777 for file in account.state_dir.glob("*.token")] == [0o600]


async def test_a_password_logs_in_again_and_misses_nothing(connect, synapse, bot):
    friend = synapse.user("friend")
    plain, encrypted = friend.create_room(bot), friend.create_room(bot, encrypted=True)
    account, other = await connect(bot, accessToken=None, password=PASSWORD), await connect(friend)
    await other.hears(await account.say(encrypted, "from the first device"))
    await account.disconnect()
    bot.request("POST", "/logout/all", {})
    missed = friend.say(plain, "while logged out")
    await account.start()
    assert (await account.hears(missed)).text == "while logged out"
    assert (await other.hears(await account.say(encrypted, "from the second"))).text == "from the second"
