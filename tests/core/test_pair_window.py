"""pair-window.jsonl holds verdicts recorded from OpenClaw 2026.9.6."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopfuse import Reason
from tests.support.messages import START, TURN_RULES_OFF, Clock, bot, protection
from tests.support.stores import new_guard

pytestmark = pytest.mark.usefixtures("each_store")

CASES = [json.loads(line) for line in Path(__file__).with_name("pair-window.jsonl").read_text().splitlines()]


def window(events=2, seconds=10, cooldown=30):
    clock = Clock()
    config = protection(maxEventsPerWindow=events, windowSeconds=seconds, cooldownSeconds=cooldown)
    return new_guard(config, clock=clock), clock


@pytest.mark.parametrize("platform_time", [False, True])
@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_recorded_verdicts(case, platform_time):
    clock = Clock(START + 1e6)
    guard = new_guard(protection(**case["settings"], **TURN_RULES_OFF), clock=clock)
    for seconds, account, conversation, sender, receiver, retry_after in case["events"]:
        facts = bot(sender, receiver=receiver, account=account, conversation=conversation)
        if platform_time:
            facts.timestamp = START + seconds
        else:
            clock.now = START + seconds
        verdict = guard.check(facts)
        assert (verdict.allowed, verdict.retry_after) == (retry_after is None, retry_after)


@given(
    st.integers(1, 5),
    st.integers(1, 12),
    st.integers(1, 12),
    st.lists(st.tuples(st.integers(0, 6), st.booleans(), st.booleans()), max_size=80),
)
def test_it_matches_the_plain_definition_in_both_directions_and_with_copies(limit, seconds, cooldown, steps):
    guard, clock = window(limit, seconds, cooldown)
    passed, until = [], 0
    for n, (gap, forwards, twice) in enumerate(steps):
        clock.advance(gap)
        passed = [at for at in passed if clock.now - at < seconds]
        if clock.now >= until and len(passed) == limit:
            passed, until = [], clock.now + cooldown
        expected = None if clock.now >= until else until - clock.now
        passed += [clock.now] * (expected is None)
        sender, receiver = ("A", "B") if forwards else ("B", "A")
        facts = bot(sender, receiver=receiver, id=str(n), thread=str(n % 3))
        for _ in range(1 + twice):
            verdict = guard.check(facts)
            assert (verdict.allowed, verdict.retry_after) == (expected is None, expected)


def test_a_backlog_delivered_at_once_is_no_burst():
    guard, _ = window()
    assert all(guard.check(bot(timestamp=START - 1000 + 10 * n)).allowed for n in range(60))


def test_a_timestamp_in_the_future_counts_as_now():
    guard, _ = window()
    verdicts = [guard.check(bot(timestamp=START + 1000 * n)) for n in range(1, 4)]
    assert [v.allowed for v in verdicts] == [True, True, False]


def test_a_pairs_time_never_runs_backwards():
    guard, _ = window()
    verdicts = [guard.check(bot(timestamp=START - 1000 * n)) for n in range(4)]
    assert [v.retry_after for v in verdicts] == [None, None, 30, 30]


def test_copies_keep_their_verdict_across_a_trip_and_its_end():
    guard, clock = window()
    trips = []
    guard.on_trip(trips.append)
    first = [guard.check(bot(id=str(n))) for n in range(4)]
    clock.advance(300)
    assert [guard.check(bot(id=str(n))) for n in range(4)] == first
    assert [v.allowed for v in first] == [True, True, False, False]
    assert len(trips) == 1


def test_observing_and_edits_spend_no_budget():
    guard, _ = window()
    for n in range(10):
        guard.observe(bot(id=f"seen{n}"))
        assert guard.check(bot(id=f"old{n}", is_edit=True)).allowed
    assert [guard.check(bot()).allowed for _ in range(3)] == [True, True, False]
    assert guard.check(bot(id="older", is_edit=True)).reason is Reason.PAIR_WINDOW


@pytest.mark.parametrize("field", ["channel", "account", "conversation", "sender"])
def test_each_part_of_the_key_has_its_own_budget(field):
    guard, _ = window(events=1)
    assert [guard.check(bot()).allowed for _ in range(2)] == [True, False]
    assert guard.check(bot(**{field: "other"})).allowed
