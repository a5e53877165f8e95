import logging
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopfuse import Guard, Reason
from tests.support.messages import START, Clock, bot, own, person, protection
from tests.support.stores import new_guard

pytestmark = pytest.mark.usefixtures("each_store")


def tripped(guard, **fields):
    return any(guard.check(bot(**fields)).tripped for _ in range(100))


def test_the_defaults_need_no_config():
    guard = new_guard(clock=Clock())
    verdicts = [guard.check(bot()) for _ in range(21)]
    assert all(verdicts[:20])
    assert not verdicts[20]
    assert (verdicts[20].reason, verdicts[20].retry_after) == (Reason.PAIR_WINDOW, 60)


async def test_acheck_shares_the_budget_with_check():
    guard = new_guard(protection(maxEventsPerWindow=1), clock=Clock())
    assert (await guard.acheck(bot())).allowed
    assert not guard.check(bot()).allowed


@pytest.mark.parametrize(
    ("settings", "facts", "reason"),
    [
        ({}, person(), Reason.PERSON),
        ({}, own(), Reason.OWN_MESSAGE),
        ({"people": ["A"]}, bot(), Reason.PERSON),
        ({"botLoopProtection": {"exempt": ["A"]}}, bot(), Reason.EXEMPT),
        ({"botLoopProtection": {"enabled": False}}, bot(), Reason.DISABLED),
    ],
)
def test_who_is_never_suppressed(settings, facts, reason):
    guard = new_guard({"channels": {"chat": settings}}, clock=Clock())
    assert {(v.allowed, v.reason) for v in (guard.check(facts) for _ in range(100))} == {(True, reason)}


def test_a_listed_bot_is_limited_though_the_platform_calls_it_a_person():
    guard = new_guard({"channels": {"chat": {"bots": ["A"]}}}, clock=Clock())
    assert tripped(guard, sender_is_bot=False)


def test_a_dry_run_reports_and_suppresses_nothing(caplog):
    guard = new_guard(protection(maxEventsPerWindow=1, dryRun=True), clock=Clock())
    trips = []
    guard.on_trip(trips.append)
    verdicts = [guard.check(bot()) for _ in range(3)]
    assert all(verdicts)
    assert [(v.dry_run, v.reason) for v in verdicts[1:]] == [(True, Reason.PAIR_WINDOW)] * 2
    assert [trip.dry_run for trip in trips] == [True]
    assert guard.status().stopped[0].dry_run
    assert "would have stopped" in caplog.text


def test_a_trip_logs_one_line_with_who_where_rule_duration_and_key(caplog):
    guard = new_guard({"channels": {"chat": {"botLoopProtection": {"maxEventsPerWindow": 2}}}}, clock=Clock())
    caplog.clear()
    for _ in range(10):
        guard.check(bot("evil\nbot", text="confidential"))
    (line,) = caplog.messages
    for part in (r"'evil\nbot'", "'us'", "'room'", "chat/default", "pair_window", "for 60 s", "exempt"):
        assert part in line
    assert "channels.chat.botLoopProtection.maxEventsPerWindow" in line
    assert "\n" not in line
    assert "confidential" not in line


def test_a_callback_may_fail_or_call_the_guard(caplog):
    guard = new_guard(clock=Clock())
    seen = []
    guard.on_trip(lambda trip: 1 / 0)
    guard.on_trip(lambda trip: seen.append((trip.sender, trip.at, len(guard.status().stopped))))
    assert tripped(guard)
    assert seen == [("A", START, 1)]
    assert "ZeroDivisionError" in caplog.text


def test_an_async_callback_is_refused_rather_than_never_run():
    async def callback(trip):
        pass

    with pytest.raises(TypeError, match="plain function"):
        new_guard().on_trip(callback)


def test_the_guards_own_failure_lets_the_message_through(caplog):
    def broken_clock():
        raise RuntimeError("confidential")

    guard = new_guard(clock=broken_clock)
    assert [guard.check(bot()).reason for _ in range(3)] == [Reason.GUARD_FAULT] * 3
    assert guard.check(bot()).allowed
    assert len(caplog.messages) == 1
    assert "confidential" not in caplog.text


def test_status_and_release():
    clock = Clock()
    guard = new_guard(clock=clock)
    assert tripped(guard, sender="A") and tripped(guard, sender="B")
    guard.check(bot("C"))
    clock.advance(15)
    status = guard.status()
    assert {(e.bots, e.retry_after) for e in status.stopped} == {(("A", "us"), 45), (("B", "us"), 45)}
    assert [(e.bots, e.used, e.limit) for e in status.running] == [(("C", "us"), 1, 20)]

    assert guard.release(conversation="elsewhere") == 0
    assert guard.release(conversation="room", bot="A") == 1
    assert [guard.check(bot(sender)).allowed for sender in "AB"] == [True, False]
    assert guard.release() == 1
    assert guard.status().stopped == ()


def test_a_stop_can_be_released_when_the_platforms_clock_is_behind():
    guard = new_guard(clock=Clock())
    assert tripped(guard, timestamp=START - 500)
    assert guard.release() == 1
    assert guard.check(bot(timestamp=START - 500)).allowed


def test_threads_admit_exactly_the_budget():
    guard = new_guard(protection(maxEventsPerWindow=500), clock=Clock())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            counts = pool.map(lambda _: sum(guard.check(bot()).allowed for _ in range(500)), range(8))
    finally:
        sys.setswitchinterval(interval)
    assert sum(counts) == 500


def test_a_flood_of_conversations_never_lifts_a_cooldown():
    guard = Guard(clock=Clock(), max_entries=50)
    assert tripped(guard)
    assert all(guard.check(bot(conversation=str(n))).reason is Reason.WITHIN_LIMITS for n in range(5000))
    assert guard.status().tracked <= 100
    assert not guard.check(bot()).allowed


def test_when_only_stops_remain_new_pairs_pass_untracked_until_one_ends(caplog):
    clock = Clock()
    guard = Guard(clock=clock, max_entries=3)
    assert all(tripped(guard, conversation=str(n)) for n in range(3))
    caplog.clear()
    assert {(v.allowed, v.reason) for v in (guard.check(bot()) for _ in range(50))} == {
        (True, Reason.UNTRACKED)
    }
    assert [(r.levelno, "untracked" in r.message) for r in caplog.records] == [(logging.WARNING, True)]
    assert not any(guard.check(bot(conversation=str(n))) for n in range(3))
    clock.advance(60)
    assert tripped(guard)


def test_every_reason_has_a_one_sentence_explanation():
    assert all(reason.explanation.endswith(".") and ". " not in reason.explanation for reason in Reason)
