import asyncio
import errno
import logging
import os
from pathlib import Path

import pytest
from pydantic import SecretStr

from loopfuse import Dispatcher, Facts, Reply
from loopfuse.core.config import Config
from loopfuse.sdk import AccountError, Channel, RetryError, SendError, Settings, Transport
from loopfuse.sdk.account import AccountState
from loopfuse.sdk.discovery import Plugins
from loopfuse.sdk.state import state_dir
from loopfuse.sdk.supervisor import Supervisor


class WireSettings(Settings):
    token: SecretStr
    user_id: str | None = None


class Wire(Transport):
    """Each run takes the next ending that the test has queued, and raises it or returns."""

    def __init__(self, account):
        self.account, self.endings, self.sent, self.closed = account, asyncio.Queue(), [], 0

    async def run(self):
        self.account.connected(f"@{self.account.id}")
        if ending := await self.endings.get():
            raise ending

    async def send(self, message):
        if message.text == "refuse":
            raise SendError("the room is read-only")
        self.sent.append(message)
        return f"m{len(self.sent)}"

    async def close(self):
        self.closed += 1


class WireChannel(Channel[WireSettings]):
    settings = WireSettings
    open_by_default = True
    max_message_size = 20

    def __init__(self):
        self.wires = {}

    def transport(self, account):
        if account.id == "cursed":
            raise ValueError(account.settings.token.get_secret_value())
        self.wires[account.id] = Wire(account)
        return self.wires[account.id]

    def user_id(self, configured):
        return configured.get("userId")


class Rig:
    def __init__(self, **accounts):
        self.channel, self.delays, self.now, self.heard = WireChannel(), asyncio.Queue(), 0.0, []
        self.wires = self.channel.wires
        plugins = Plugins({"wire": self.channel})
        accounts = {name: {"token": "hunter2"} | keys for name, keys in accounts.items()}
        config = Config.from_mapping({"channels": {"wire": {"accounts": accounts}}}, plugins.shape)
        self.dispatcher = Dispatcher(config, responder=lambda facts: facts.text)
        self.dispatcher.on_outcome(lambda facts, *_: self.heard.append(facts))
        self.supervisor = Supervisor(self.dispatcher, plugins, sleep=self.delays.put, clock=lambda: self.now)

    def states(self):
        return {health.account: health.state for health in self.supervisor.health()}

    async def drop(self, account, ending=None):
        self.wires[account].endings.put_nowait(ending)
        return await self.delays.get()


def message(sender="maya", text="hi"):
    return Facts("wire", "ada", "room", sender, "@ada", False, text=text, mentioned=True)


async def test_backoff_doubles_to_a_minute_and_starts_over_after_a_steady_connection():
    rig = Rig(ada={})
    async with rig.supervisor:
        for longest in (1, 2, 4, 8, 16, 32, 60, 60):
            assert 0.75 * longest <= await rig.drop("ada") <= longest
        rig.now += 30
        assert await rig.drop("ada") <= 1


async def test_a_long_run_that_ends_after_a_reported_outage_starts_over_but_one_that_never_connects_does_not():
    rig = Rig(ada={})
    async with rig.supervisor:
        for _ in range(5):
            await rig.drop("ada")
        account = rig.wires["ada"].account
        account.enter(AccountState.RECONNECTING, "the socket closed")
        account.connected = lambda user_id: None
        rig.now += 30
        assert await rig.drop("ada") <= 1
        rig.now += 30
        assert await rig.drop("ada") > 1


@pytest.mark.parametrize(
    ("ending", "logged"),
    [
        (None, "the connection ended"),
        (RuntimeError("GET /?token=hunter2"), "RuntimeError at"),
        (ConnectionRefusedError(errno.ECONNREFUSED, "hunter2"), os.strerror(errno.ECONNREFUSED)),
        (RetryError("the server answered 502"), "the server answered 502"),
        (ExceptionGroup("tasks", [KeyError("hunter2")]), "KeyError"),
        (asyncio.CancelledError(), "CancelledError"),
        (SystemExit("hunter2"), "SystemExit"),
    ],
)
async def test_any_other_ending_reconnects_and_logs_no_library_text(caplog, ending, logged):
    caplog.set_level(logging.INFO)
    rig = Rig(ada={})
    async with rig.supervisor:
        await rig.drop("ada", ending)
        assert rig.states() == {"ada": "connected"}
    assert logged in caplog.text
    assert "hunter2" not in caplog.text
    assert caplog.messages.count("wire/ada connected as '@ada'") == 2


@pytest.mark.parametrize("wrap", [lambda error: error, lambda error: ExceptionGroup("", [OSError(), error])])
async def test_an_account_error_stops_the_account_for_good(wrap):
    rig = Rig(ada={})
    async with rig.supervisor:
        rig.wires["ada"].endings.put_nowait(wrap(AccountError("the token was refused")))
        await rig.supervisor.wait()
    [health] = rig.supervisor.health()
    assert (health.state, health.problem, rig.wires["ada"].closed) == ("failed", "the token was refused", 1)


async def test_accounts_that_cannot_start_leave_the_others_running(caplog):
    unset = {"token": {"source": "env", "provider": "default", "id": "LOOPFUSE_TEST_UNSET"}}
    rig = Rig(ada={}, cursed={}, unset=unset, off={"enabled": False})
    async with rig.supervisor:
        assert rig.states() == {"ada": "connected", "cursed": "failed", "unset": "failed", "off": "disabled"}
    assert "LOOPFUSE_TEST_UNSET" in caplog.text
    assert "hunter2" not in caplog.text


async def test_a_missing_library_stops_the_account_with_its_name():
    rig = Rig(ada={})
    rig.channel.requires = ("absent_library",)
    async with rig.supervisor:
        await rig.supervisor.wait()
    assert "needs absent_library" in rig.supervisor.health()[0].problem


async def test_it_starts_again_after_a_stop_with_new_transports():
    rig = Rig(ada={})
    async with rig.supervisor:
        first = rig.wires["ada"]
    assert (rig.states(), first.closed) == ({"ada": "stopped"}, 1)
    async with rig.supervisor:
        assert rig.states() == {"ada": "connected"}
        assert rig.wires["ada"] is not first


@pytest.mark.parametrize(("sender", "is_bot"), [("@bob", True), ("@elsewhere", True), ("maya", False)])
async def test_configured_accounts_are_bots_whatever_the_platform_says(sender, is_bot):
    rig = Rig(ada={}, bob={}, off={"enabled": False, "userId": "@elsewhere"})
    facts = message(sender)
    async with rig.supervisor:
        await rig.wires["ada"].account.receive(facts)
        await rig.dispatcher.drain()
    assert [heard.sender_is_bot for heard in rig.heard] == [is_bot]
    assert facts.sender_is_bot is False


async def test_a_long_reply_goes_out_in_order_and_is_known_by_its_first_part():
    rig = Rig(ada={})
    async with rig.supervisor:
        wire = rig.wires["ada"]
        assert await wire.account.send(message(), Reply("One sentence here. And then another.")) == "m1"
    assert [part.text for part in wire.sent] == ["One sentence here.", "And then another."]


async def test_neither_a_failed_send_nor_a_bad_message_stops_the_account(caplog):
    rig = Rig(ada={})
    async with rig.supervisor:
        wire = rig.wires["ada"]
        for facts in (message(text="refuse"), None, message(text="next")):
            await wire.account.receive(facts)
        await rig.dispatcher.drain()
    assert [part.text for part in wire.sent] == ["next"]
    assert "the room is read-only" in caplog.text


def test_each_account_gets_a_private_folder_whatever_its_name():
    folders = {state_dir("wire", name) for name in ("ada", "..", "../ada", "/ada", "", "%", ".", "%2E")}
    assert len(folders) == 8
    assert {folder.resolve().parent for folder in folders} == {
        Path(os.environ["LOOPFUSE_STATE_DIR"], "wire").resolve()
    }
    assert {folder.stat().st_mode & 0o777 for folder in folders} == {0o700}
