"""The server is killed, stalls or refuses."""

import asyncio
import logging
import time

import pytest

from benchmarks.redis_server import free_port
from loopfuse import Dispatcher, Reason
from loopfuse.sdk.account import SupervisedAccount
from tests.store.test_sharing import talk_through
from tests.support.dispatching import OPEN
from tests.support.messages import bot, person
from tests.support.running import wait_until
from tests.support.stores import redis_server

FAULTS = [("kill", "start"), ("stall", "carry_on")]


def warnings(caplog):
    return [r.message for r in caplog.records if r.name == "loopfuse.store" and r.levelno >= logging.WARNING]


def resumed(guard):
    return wait_until(lambda: guard.status().store == "shared", "sharing to resume")


@pytest.mark.parametrize(("fail", "recover"), FAULTS)
def test_guarding_goes_on_with_one_warning_and_the_stop_is_shared_afterwards(
    process, server, caplog, fail, recover
):
    guard = process()
    assert all(guard.check(bot()) for _ in range(10))
    getattr(server, fail)()
    began = time.monotonic()
    assert sum(guard.check(bot()).allowed for _ in range(100)) == 10
    # Far above the promised 250 ms, which the benchmark measures, and far below one wait for each message.
    assert time.monotonic() - began < 1.5
    status = guard.status()
    assert (status.store, len(status.stopped)) == ("unreachable", 1)

    getattr(server, recover)()
    resumed(guard)
    assert process().check(bot()).reason is Reason.PAIR_WINDOW
    assert len(warnings(caplog)) == 1


def test_a_server_that_comes_back_empty_is_told_of_earlier_stops(process, server):
    guard = process()
    assert not all(guard.check(bot()) for _ in range(21))
    server.kill()
    guard.check(bot("B"))
    server.start()
    resumed(guard)
    assert not process().check(bot()).allowed


def test_a_stop_made_alone_is_not_undone_by_what_others_wrote_meanwhile(process, server):
    server.client.acl_setuser("cut", enabled=True, passwords=["+pw"], keys=["*"], categories=["+@all"])
    cut_off, other = process(f"redis://cut:pw@127.0.0.1:{server.port}"), process()
    cut_off.check(bot())
    server.client.execute_command("ACL SETUSER", "cut", "-eval")
    assert not all(cut_off.check(bot()) for _ in range(21))
    assert other.check(bot()).allowed
    server.client.execute_command("ACL SETUSER", "cut", "+eval")
    resumed(cut_off)
    assert not other.check(bot()).allowed


def test_a_person_who_spoke_during_the_outage_still_lifts_another_processs_stop(process, server, clock):
    stopped, hears_person = talk_through(process(), clock), process()
    stopped.loop("Thank you.")
    server.stall()
    hears_person.check(bot(conversation="elsewhere"))
    assert hears_person.check(person()).allowed
    server.carry_on()
    resumed(hears_person)
    assert stopped.hear("Thank you.").allowed


async def test_neither_the_event_loop_nor_a_person_waits_for_a_stalled_server(process, server, monkeypatch):
    monkeypatch.setattr("loopfuse.core.shared.store.PATIENCE_SECONDS", 60)
    guard = process()
    await guard.acheck(bot())
    server.stall()
    waiting = asyncio.create_task(guard.acheck(bot()))
    for _ in range(100):
        await asyncio.sleep(0)
        assert guard.check(person()).allowed
        assert (await guard.acheck(person())).allowed
    assert not waiting.done()
    server.carry_on()
    assert (await waiting).allowed


def test_a_server_that_is_down_at_the_start_is_used_once_it_is_up(process, caplog):
    port = free_port()
    guard = process(f"redis://:hunter2@127.0.0.1:{port}")
    assert sum(guard.check(bot()).allowed for _ in range(30)) == 20
    with redis_server("--requirepass", "hunter2", port=port):
        resumed(guard)
        (warning,) = warnings(caplog)
    assert str(port) in warning
    assert "hunter2" not in caplog.text


def test_a_database_that_does_not_exist_is_named(process, server, caplog):
    assert process(f"{server.url}/99").check(bot()).allowed
    assert "DB index is out of range" in caplog.text


def test_a_server_that_never_answers_holds_up_no_first_message(process, server, caplog):
    server.stall()
    assert process().check(bot()).reason is Reason.WITHIN_LIMITS
    assert "does not answer in time" in caplog.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--requirepass", "right"), "refuses the user name or password"),
        (("--requirepass", "hunter2", "--maxmemory", "1"), "out of memory"),
    ],
)
def test_a_refusal_is_named(process, caplog, options, cause):
    with redis_server(*options) as refusing:
        guard = process(f"redis://:hunter2@127.0.0.1:{refusing.port}")
        assert sum(guard.check(bot()).allowed for _ in range(30)) == 20
        guard.close()
    assert [cause in line for line in warnings(caplog)] == [True]
    assert "hunter2" not in caplog.text


async def test_a_person_behind_a_bot_on_one_connection_is_answered_first_when_the_server_stalls(
    server, monkeypatch
):
    monkeypatch.setattr("loopfuse.core.shared.store.PATIENCE_SECONDS", 60)
    answered = asyncio.Queue()
    config = {"store": {"url": server.url}, "channels": {"local": OPEN}}
    dispatcher = Dispatcher(config, responder=answered.put)
    account = SupervisedAccount(dispatcher.config.accounts()[0], dispatcher, set(), listener=None)
    server.stall()
    await account.receive(bot(channel="local"))
    await account.receive(person(channel="local"))
    assert (await answered.get()).sender == "ann"
    server.carry_on()
    assert (await answered.get()).sender == "A"
    await dispatcher.close()
    dispatcher.guard.close()
