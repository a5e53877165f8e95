"""Of an RPC write and an edit of the file, the later wins."""

import errno
import os
from contextlib import asynccontextmanager

import aiohttp
import pytest

from loopfuse import load_config
from loopfuse.cli import app
from tests.service.support import Refused, budget, chat, message, two_accounts, until

IGNORED = "the change made by RPC is ignored"
HOOKS = {"hooks": {"enabled": True, "token": "hook-secret"}}


async def save(rig, config):
    before = rig.service.config
    rig.save(config)
    await until(lambda: rig.service.config is not before and not rig.service.live.lock.locked())


@pytest.fixture(params=["while running", "while stopped"])
def edited(request, rig):
    """A gateway that began on the config `first` and took `write`, after which the file became `later`."""

    @asynccontextmanager
    async def edited(first, write, later):
        async with rig.running(first) as client:
            await (write(client) if callable(write) else client.patch(write))
            if request.param == "while running":
                await save(rig, later)
                yield client
                return
        async with rig.running(later) as client:
            yield client

    return edited


async def hook(rig, name="check", token="hook-secret", **facts):
    place = {"channel": "irc", "account": "default", "conversation": "#ops"}
    body = place | {"sender": "eve", "receiver": "us", "sender_is_bot": False, "mentioned": True} | facts
    url, headers = "http://{}:{}/hooks/".format(*rig.service.address), {"Authorization": f"Bearer {token}"}
    async with (
        aiohttp.ClientSession() as session,
        session.post(url + name, json=body, headers=headers) as got,
    ):
        return got.status, await got.text()


async def is_answered(rig, sender, **facts):
    status, text = await hook(rig, "message", sender=sender, **facts)
    assert status == 200
    return '"done"' in text


async def accounts(client):
    return (await client.call("health"))["channels"].get("chat", {}).get("accounts", {})


def irc(**keys):
    return HOOKS | {"channels": {"irc": keys}}


def devices(**listed):
    return {"gateway": {"auth": {"devices": listed}}}


def check(rig, capsys):
    status = app(["config", "check", str(rig.file)], result_action="return_value")
    return status, *capsys.readouterr()


@pytest.mark.parametrize("change", [{"requireMention": False}, budget(3)])
async def test_a_deleted_room_stays_deleted(rig, edited, caplog, change):
    async with edited(
        irc(groups={"#ops": {"users": ["alice"]}}), irc(groups={"#ops": change}), irc(groups={})
    ):
        assert not await is_answered(rig, "eve")
    assert caplog.text.count(IGNORED) == 1


async def test_a_room_made_by_rpc_then_written_into_the_file_can_be_deleted_there(rig, edited):
    async with edited(irc(), irc(groups={"#ops": budget(3)}), irc(groups={"#ops": {"users": ["alice"]}})):
        assert await is_answered(rig, "alice")
        assert rig.service.live.written["channels"]["irc"]["groups"]["#ops"] == {"users": ["alice"]} | budget(
            3
        )
    async with rig.running(irc()):
        assert not await is_answered(rig, "eve")


async def test_a_deleted_account_is_not_connected(edited):
    later = two_accounts(accounts={"ada": {"cookie": "ada-secret"}})
    async with edited(two_accounts(), chat(accounts={"bob": {"cookie": "new"}}), later) as client:
        assert await accounts(client) == {"ada": "connected"}


async def test_a_deleted_device_cannot_log_in(rig, edited):
    first, write = devices(old={"token": "device-secret"}), devices(old={"scopes": ["operator.admin"]})
    async with edited(first, write, devices()) as client:
        assert (await client.call("config.get"))["valid"]
        with pytest.raises(Refused, match="unauthorized"):
            async with rig.connect(deviceToken="device-secret"):
                pass


async def test_a_rotated_token_wins_and_that_is_said_once(rig, edited, caplog, capsys):
    later = {"hooks": {"enabled": True, "token": "rotated-secret"}}
    async with edited(HOOKS, {"hooks": {"token": "leaked-secret"}}, later):
        assert [(await hook(rig, token=token))[0] for token in ("leaked-secret", "rotated-secret")] == [
            401,
            200,
        ]
        await save(rig, later | chat())
    async with rig.running():
        notice = f"{rig.overlay}: hooks.token: {IGNORED}"
    assert caplog.text.count(IGNORED) == caplog.text.count(notice) == 1
    status, out, err = check(rig, capsys)
    assert (status, err.count(f"warning: {notice}"), "RPC" in out) == (0, 1, False)
    assert "-secret" not in caplog.text + out + err


async def test_a_sender_removed_in_the_file_is_not_answered(rig, edited):
    first, write = irc(allowFrom=["alice", "eve"]), irc(allowFrom=["alice", "eve", "bob"])
    async with edited(first, write, irc(allowFrom=["alice"])):
        assert [await is_answered(rig, name, is_direct=True) for name in ("alice", "eve")] == [True, False]


@pytest.mark.parametrize(
    "first", [two_accounts(), two_accounts(enabled=True), {}], ids=["implied", "on", "none"]
)
async def test_a_channel_switched_off_and_on_by_rpc_follows_the_file(rig, edited, first):
    async def off_and_on(client):
        for enabled in (False, True):
            await client.call("plugins.setEnabled", pluginId="chat", enabled=enabled)

    async with edited(first, off_and_on, two_accounts(enabled=False)) as client:
        assert await accounts(client) == {"ada": "disabled", "bob": "disabled"}
        await client.call("plugins.setEnabled", pluginId="chat", enabled=True)
        assert await accounts(client) == {"ada": "connected", "bob": "connected"}
        await save(rig, {})
        assert (await accounts(client), rig.service.config.channels()) == ({}, ())


async def test_a_responder_in_the_file_replaces_all_of_one_set_by_rpc(edited):
    write = chat(responder={"url": "http://127.0.0.1:1", "headers": {"Key": "k"}})
    async with edited(chat(), write, chat(responder={"callable": "json:dumps"})) as client:
        assert (await client.call("config.get"))["config"]["channels"] == {
            "chat": {"responder": {"callable": "json:dumps"}}
        }


async def test_edits_elsewhere_leave_the_changes_in_force(rig, edited, caplog, capsys):
    write = chat(**budget(3), accounts={"bob": None}, groups={"new": {}})
    later = (
        two_accounts(botLoopProtection={"windowSeconds": 9}, groups={"other": {}}, allowBots=False) | HOOKS
    )
    async with edited(two_accounts(), write, later) as client:
        limits = rig.service.config.limits(message())
        assert (limits.max_events_per_window, limits.window_seconds) == (3, 9)
        assert await accounts(client) == {"ada": "connected"}
    assert IGNORED not in caplog.text
    assert check(rig, capsys)[1].splitlines()[:4] == [
        f"changes made by RPC apply on top of it, from {rig.overlay}",
        "  deletes channels.chat.accounts.bob",
        "  sets channels.chat.botLoopProtection.maxEventsPerWindow",
        "  sets channels.chat.groups.new",
    ]


async def test_an_ignored_change_stays_so_when_the_file_goes_back_until_it_is_made_again(rig, edited, capsys):
    async with edited(chat(**budget(5)), chat(**budget(3)), chat(**budget(7))):
        await save(rig, chat(**budget(5)))
        assert rig.limit() == 5
    async with rig.running() as client:
        assert rig.limit() == 5
        await client.patch(chat(**budget(3)))
        assert rig.limit() == 3
        assert IGNORED not in check(rig, capsys)[2]
        rig.overlay.unlink()
        await until(lambda: rig.limit() == 5)


async def test_it_stays_ignored_even_if_the_overlay_cannot_be_written(rig, monkeypatch, caplog):
    def read_only(descriptor):
        raise OSError(errno.EROFS, "Read-only file system")

    async with rig.running(chat(**budget(5))) as client:
        await client.patch(chat(**budget(3)))
        monkeypatch.setattr(os, "fsync", read_only)
        for count in (7, 8, 5):
            await save(rig, chat(**budget(count)))
            assert rig.limit() == count
    assert caplog.text.count(IGNORED) == caplog.text.count("Read-only file system") == 1


async def test_a_refused_save_undoes_nothing(rig, caplog):
    async with rig.running(chat(**budget(5))) as client:
        await client.patch(chat(**budget(3)))
        rig.save(chat(**budget(0)))
        await until(lambda: rig.service.live.issues)
        await save(rig, chat(**budget(5)))
        assert (rig.limit(), IGNORED in caplog.text) == (3, False)


async def test_a_value_copied_into_the_file_is_handed_over_without_a_warning(rig, edited, caplog):
    async with edited(chat(**budget(5)), chat(**budget(3)), chat(**budget(3))):
        await save(rig, chat(**budget(5)))
        assert (rig.limit(), IGNORED in caplog.text) == (5, False)


async def test_with_no_gateway_the_library_and_the_command_say_so_and_write_nothing(rig, caplog, capsys):
    async with rig.running(chat(**budget(5))) as client:
        await client.patch(chat(**budget(3)))
    written = rig.overlay.read_bytes()
    rig.save(chat(**budget(7)))
    assert load_config(rig.file).limits(message()).max_events_per_window == 7
    assert caplog.text.count(IGNORED) == check(rig, capsys)[2].count(IGNORED) == 1
    assert rig.overlay.read_bytes() == written
