"""The arena's outcomes at default settings. The first two tests are the project's targets."""

import functools
from statistics import mean

import pytest

from benchmarks.arena import hard_loops, scenarios
from benchmarks.arena.hard_work import HARD_WORK, OVER_THE_PAIR_WINDOW
from benchmarks.arena.policies import Loopfuse, PairWindow, Protected
from benchmarks.arena.scoring import play, score

SEEDS = range(7000, 7010)
WITH_FRESH_TEXT = {"endless_chatter", "ring_of_four", "loop_beside_people", "status_lines_multiply"}
RESTARTS = {"rekindled_by_timer": 12}

# These repeat themselves, yet miss the target of 6. The bounds keep them from getting worse.
MISSES = {
    "both_answer_a_person": 8,
    "status_line_then_slow_thanks": 8,  # half of them are status lines, which draw no reply
    "thanks_to_fresh_replies": 13,
    "two_bots_answer_everything": 25,
    "two_slow_bots_answer_everything": 120,
}


def name_of(scenario):
    return scenario.__name__


@pytest.fixture(params=[Loopfuse, Protected], ids=name_of)
def policy(request):
    return request.param


@functools.cache
def published(policy):
    return score(policy, scenarios.LOOPS, scenarios.WORK, SEEDS)


def test_every_loop_is_stopped_and_little_is_wasted(policy):
    wasted = published(policy).wasted
    assert published(policy).runaways == 0
    assert mean(wasted.values()) <= 22
    repetitive = {
        name: n / RESTARTS.get(name, 1) for name, n in wasted.items() if name not in WITH_FRESH_TEXT
    }
    assert max(repetitive.values()) <= 6, repetitive


def test_almost_no_work_is_lost(policy):
    lost = published(policy).lost
    assert mean(lost.values()) <= 0.5
    assert max(lost.values()) <= 2, lost


@pytest.mark.parametrize("loop", hard_loops.HARD_LOOPS, ids=name_of)
def test_a_loop_that_hides_is_stopped(policy, loop):
    result = score(policy, [loop], [], SEEDS)
    assert result.runaways == 0
    most = MISSES.get(loop.__name__, 6) if loop in hard_loops.REPETITIVE else 200
    assert result.wasted[loop.__name__] <= most


@pytest.mark.parametrize("work", HARD_WORK, ids=name_of)
def test_work_that_looks_like_a_loop_gets_through(policy, work):
    assert score(policy, [], [work], SEEDS).lost[work.__name__] <= 2


@pytest.mark.parametrize("work", OVER_THE_PAIR_WINDOW, ids=name_of)
def test_the_pair_window_still_limits_a_fast_feed_and_its_log_line_names_exempt(work, caplog):
    assert play(work, Loopfuse, SEEDS[0]).delivered <= play(work, PairWindow, SEEDS[0]).delivered
    lines = [line for line in caplog.messages if "pair_window" in line]
    assert lines
    assert all("botLoopProtection.exempt" in line for line in lines)
