"""What a transport can tell its `Account`, under the real supervisor."""

import asyncio

import pytest

from loopfuse import Dispatcher, Facts, Reply
from loopfuse.sdk import account as accounts
from loopfuse.sdk.discovery import Plugins
from loopfuse.sdk.supervisor import Supervisor
from loopfuse.sdk.testing import RecordingChannel


@pytest.fixture
async def supervisor(monkeypatch):
    monkeypatch.setattr(accounts, "ROUTINE_GAP_SECONDS", 0)
    dispatcher = Dispatcher({"channels": {"local": {}}})
    async with Supervisor(dispatcher, Plugins({"local": RecordingChannel()})) as supervisor:
        yield supervisor


@pytest.fixture
def account(supervisor):
    return supervisor.plugins.get("local").channel.accounts["default"]


async def state_after_the_gap(supervisor):
    await asyncio.sleep(0.001)
    return supervisor.health()[0].state


async def test_an_outage_shows_until_the_account_is_back_and_is_logged_once(supervisor, account, caplog):
    for _ in range(2):
        account.disconnected("the line is down")
        account.disconnected("the line is down")
        assert await state_after_the_gap(supervisor) == "reconnecting"
    assert supervisor.health()[0].problem == "the line is down"
    assert caplog.messages == ["local/default is not connected: the line is down; reconnecting"]
    account.connected("default")
    assert (await state_after_the_gap(supervisor), supervisor.health()[0].problem) == ("connected", None)


async def test_a_routine_gap_is_no_outage(supervisor, account, caplog):
    account.disconnected("renewing")
    account.connected("default")
    assert (await state_after_the_gap(supervisor), caplog.messages) == ("connected", [])


async def test_a_stopped_account_stays_stopped(supervisor, account, monkeypatch):
    monkeypatch.setattr(accounts, "ROUTINE_GAP_SECONDS", 0.05)
    account.disconnected("closing")
    await supervisor.stop()
    account.disconnected("closed")
    await asyncio.sleep(0.06)
    assert supervisor.health()[0].state == "stopped"


async def test_a_warning_names_the_account_and_is_repeated_unless_asked_not_to(account, caplog):
    for _ in range(2):
        account.warn("100% odd", once=True)
        account.warn("skipped one")
    assert caplog.messages == ["local/default: 100% odd", *["local/default: skipped one"] * 2]


async def test_a_reply_that_is_cut_short_is_logged_without_its_text(account, caplog):
    await account.send(
        Facts("local", "default", "lobby", "ann", "default", False), Reply("private " * 20_000)
    )
    assert "cut short" in caplog.text and "private" not in caplog.text
