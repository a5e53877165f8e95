"""The server is killed, stalls or refuses."""

import asyncio
import logging
import time

import pytest

from benchmarks.ports import free_port
from loopfuse import Dispatcher, Reason
from loopfuse.sdk.account import SupervisedAccount
from tests.store.test_sharing import talk_through
from tests.support.dispatching import OPEN
from tests.support.gateway import gateway_config, running_gateway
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
    (guard, switch), other = cut_off(process, server), process()
    guard.check(bot())
    switch("-")
    assert not all(guard.check(bot()) for _ in range(21))
    assert other.check(bot()).allowed
    switch("+")
    resumed(guard)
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


@pytest.mark.parametrize("lose", [lambda s: (s.kill(), s.start()), lambda s: s.client.flushall()])
def test_an_idle_process_writes_back_a_stop_that_the_server_lost(process, server, clock, lose):
    idle = talk_through(process(), clock)
    idle.loop("Thank you.")
    lose(server)
    operator = process()
    wait_until(lambda: operator.status().stopped, "the stop to come back")
    assert operator.release() == 1


def test_a_stop_that_was_lifted_elsewhere_does_not_come_back_in_an_outage(process, server, clock):
    stale = talk_through(process(), clock)
    stale.loop("Thank you.")
    process().check(person())
    (room,) = stale.guard._state.rooms.items()
    wait_until(lambda: not stale.guard._state.rooms.get(room[0]).held_until, "it to hear of that")
    server.kill()
    assert stale.hear("Thank you.").allowed


def cut_off(process, server):
    """A guard, and a function that takes the server away from it alone, or gives it back."""
    server.client.acl_setuser("cut", enabled=True, passwords=["+pw"], keys=["*"], categories=["+@all"])
    guard = process(f"redis://cut:pw@127.0.0.1:{server.port}")
    return guard, lambda sign: server.client.execute_command("ACL SETUSER", "cut", f"{sign}eval")


def test_a_stop_made_alone_joins_the_others_in_its_room(process, server, clock):
    guard, switch = cut_off(process, server)
    alone, other = talk_through(guard, clock), talk_through(process(), clock)
    other.person(thread="theirs")
    other.loop("Thank you.", "B", thread="theirs")
    switch("-")
    alone.loop("Noted.")
    switch("+")
    resumed(guard)
    assert {(e.bots[0], e.thread) for e in other.guard.status().stopped} == {("A", None), ("B", "theirs")}


def test_chatter_in_an_outage_pushes_out_no_lift_and_lifts_no_later_stop(process, server, clock):
    (guard, switch), other = cut_off(process, server), talk_through(process(), clock)
    other.loop("Thank you.", "A")
    switch("-")
    guard.check(bot(conversation="elsewhere"))
    guard.check(person())
    for _ in range(11_000):
        guard.check(person(conversation="elsewhere"))
    clock.advance(600)
    other.loop("Noted.", "B")
    switch("+")
    resumed(guard)
    assert [e.bots[0] for e in other.guard.status().stopped] == ["B"]


def test_a_fault_that_keeps_coming_back_is_one_outage(process, server, caplog):
    guard = process()
    for _ in range(3):
        server.client.config_set("maxmemory", 1)
        guard.check(bot())
        server.client.config_set("maxmemory", 0)
        resumed(guard)
    assert len(warnings(caplog)) == 1


def test_a_pause_of_the_process_is_no_outage(process, server, caplog):
    guard = process()
    server.stall()
    waiting = guard.check(bot(), wait=False)
    wait_until(lambda: guard._store._journal._sent, "the round trip to begin")
    guard._store._worker.call(lambda: (time.sleep(0.3), server.carry_on()))
    assert waiting.wait().allowed
    assert not warnings(caplog)


async def test_a_cancelled_check_still_tells_of_its_trip(process, server):
    guard, trips = process(maxEventsPerWindow=1), asyncio.Queue()
    guard.on_trip(trips.put_nowait)
    guard.check(bot())
    server.stall()
    checking = asyncio.create_task(guard.acheck(bot()))
    await asyncio.sleep(0)
    checking.cancel()
    assert (await trips.get()).reason is Reason.PAIR_WINDOW


def test_closing_does_not_hang_a_thread_that_was_interrupted_in_the_guard(process, monkeypatch):
    monkeypatch.setattr("loopfuse.core.shared.store._CLOSE_SECONDS", 0.05)
    guard = process()
    with guard._lock:
        guard.close()
    assert guard.check(bot()).allowed


async def test_release_does_not_say_that_nothing_matches_while_it_cannot_see(tmp_path):
    config = gateway_config(store={"url": f"redis://127.0.0.1:{free_port()}"})
    async with running_gateway(tmp_path, config) as gateway:
        client = await gateway.login()
        error = (await client.call("guard.release", {"all": True}))["error"]
    assert (error["code"], error["retryable"]) == ("UNAVAILABLE", True)
