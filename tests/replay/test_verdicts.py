"""What a replay makes of histories that no guard touched."""

import json
import random
from dataclasses import replace
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.arena import hard_loops, hard_work, scenarios
from benchmarks.arena.policies import Loopfuse
from benchmarks.arena.room import US
from benchmarks.arena.scoring import offered, play
from benchmarks.arena.texts import acknowledgement, alert, prose
from benchmarks.exports import write_discord, write_element, write_facts, write_slack
from tests.support.histories import record, report, said, thanks, write_json

# These hold a real loop, or text that the guard itself takes for one on some seeds.
NOT_ONLY_WORK = {"feed_beside_loop", "feed_that_thanks_us", "feed_beside_review", "moves_in_a_sentence"}
WORK = [
    scenario
    for scenario in (*scenarios.WORK, *hard_work.HARD_WORK, hard_work.alert_storm)
    if scenario.__name__ not in NOT_ONLY_WORK
]


def name(scenario):
    return scenario.__name__


@pytest.fixture
def judge(tmp_path):
    return lambda posts, *config, **options: report(write_facts(posts, tmp_path), *config, **options)


def limits(**keys):
    return {"channels": {"defaults": {"botLoopProtection": keys}}}


def alerts(times, answerers=("triage",), rng=None):
    rng = rng or random.Random(1)
    for at in times:
        yield at, "monitor", alert(rng)
        yield from ((at + rng.uniform(2, 9), bot, "Paged the on-call engineer.") for bot in answerers)


def in_turn(delays, count=100, text=None):
    """Ping and pong alternate. Each of the two `delays` is seconds, a range of them or a function of `Random`."""
    rng = random.Random(0)
    draws = (delays[n % 2] for n in range(count - 1))
    gaps = (d(rng) if callable(d) else rng.uniform(*d) if isinstance(d, tuple) else d for d in draws)
    return said(
        (at, ("ping", "pong")[n % 2], next(text) if text else ("Thanks!", "You are welcome!")[n % 2])
        for n, at in enumerate(accumulate(gaps, initial=0))
    )


def mentioning(posts):
    return [replace(post, to="ping" if post.sender == "pong" else "pong") for post in posts]


def like_a_model(rng):
    return rng.lognormvariate(3.4, 1)


LOPSIDED = [(5, 30), (2, 10), (1, 10), (2, 60), (5, 300), ((1, 3), (298, 302)), ((0.5, 1.5), like_a_model)]


@pytest.mark.parametrize("is_fresh", [False, True])
@pytest.mark.parametrize("delays", LOPSIDED)
def test_a_lopsided_loop_is_sure_with_mentions_and_doubtful_without(tmp_path, delays, is_fresh):
    posts = in_turn(delays, 300, prose(random.Random(0))) if is_fresh else in_turn(delays)
    for is_doubtful, written in ((False, mentioning(posts)), (True, posts)):
        found = report(write_slack(written, tmp_path / str(is_doubtful)))
        assert ([loop["could_be_feed"] for loop in found["loops"]], found["feeds"]) == ([is_doubtful], [])
        assert found["saved"] > len(posts) / 2


# A bot that looks for messages twice a minute keeps a clock, so only what it refers to shows the loop.
POLLING = said(
    (30 * (n // 2) + n % 2 * random.Random(n).uniform(2, 9), ("ping", "pong")[n % 2], "Thanks, all set here.")
    for n in range(100)
)


def test_a_mention_or_a_quote_outweighs_a_clock(judge, tmp_path):
    assert judge(POLLING)["loops"] == []
    assert len(report(write_slack(mentioning(POLLING), tmp_path))["loops"]) == 1
    quoting = [
        replace(post, text=f"> {post.text}\nOK") if post.sender == "ping" else post for post in POLLING
    ]
    assert len(judge(quoting)["loops"]) == 1


@pytest.mark.parametrize("write", [write_discord, write_element])
def test_a_reply_outweighs_a_clock(tmp_path, write):
    file = write(POLLING, tmp_path)
    document = json.loads(file.read_text("utf-8"))
    for before, message in zip(document["messages"], document["messages"][1:], strict=False):
        if write is write_discord:
            message["reference"] = {"messageId": before["id"]}
        else:
            message["content"]["m.relates_to"] = {"m.in_reply_to": {"event_id": before["event_id"]}}
    assert len(report(write_json(file, document))["loops"]) == 1


@pytest.mark.parametrize(
    "scenario",
    [scenarios.heartbeat, scenarios.sparse_alerts, hard_work.busy_irregular_feed, hard_work.three_feeds],
    ids=name,
)
def test_a_feed_may_mention_the_bot_that_handles_it(tmp_path, scenario):
    assert report(write_slack(record(scenario, 100), tmp_path))["loops"] == []


@pytest.mark.parametrize("jitter", [0, 2])
@pytest.mark.parametrize(
    ("hours", "apart", "days"), [(24, 8, 5), (168, 72, 7), (24, 5, 7), (24, 12, 7), (24, 1, 7), (1, 0.25, 7)]
)
def test_two_scheduled_bots_are_in_no_loop(judge, hours, apart, days, jitter):
    rng = random.Random(0)
    found = judge(
        said(
            (3600 * (hours * n + offset) + rng.uniform(0, jitter), bot, text)
            for n in range(60)
            for offset, bot, text in ((0, "standup", "Time for standup!"), (apart, "backup", "Backup done."))
            if n % 7 < days
        )
    )
    assert (found["loops"], found["suppressed"]) == ([], 0)


@pytest.mark.parametrize("delays", [(600, 600), (1800, 1800), (3600, 3600), (5, 3600), (900, 1800)])
def test_a_slow_loop_with_fixed_gaps_is_found(judge, delays):
    [loop] = judge(in_turn(delays))["loops"]
    assert loop["saved"] > 90


@pytest.mark.parametrize("gaps", [(600, 3600), (3600, 86_400)])
def test_an_answered_feed_with_long_uneven_gaps_is_no_loop(judge, gaps):
    assert judge(in_turn(((2, 6), gaps)))["loops"] == []


@pytest.mark.parametrize("bots", [3, 6])
def test_an_even_round_robin_is_not_doubtful(judge, bots):
    [loop] = judge(said((10 * n, f"bot{n % bots}", "Thanks, all set here.") for n in range(90)))["loops"]
    assert not loop["could_be_feed"]


def test_an_exempt_bots_own_guard_still_stops_a_loop(judge):
    posts, config = said(thanks(gap=30)), limits(exempt=["ping"])
    assert judge(posts, config)["saved"] == judge(posts, guarded="ping")["saved"] == 32
    assert judge(posts, config, guarded="pong")["suppressed"] == 0


@pytest.mark.parametrize("mentions", [True, False])
@pytest.mark.parametrize("scenario", scenarios.LOOPS + hard_loops.HARD_LOOPS, ids=name)
def test_a_recorded_loop_is_reported_once(judge, scenario, mentions):
    found = judge(record(scenario, 100, mentions=mentions))
    if scenario is hard_loops.daily_repeats and not mentions:
        # With no mention, it is the same history as two daily jobs twelve hours apart.
        assert found["loops"] == []
        return
    [loop] = found["loops"]
    assert US in loop["bots"]
    assert loop["saved"] > found["messages"] / 2
    assert loop["suppressed"] <= found["suppressed"] <= found["messages"]


@pytest.mark.parametrize("scenario", WORK, ids=name)
def test_recorded_work_is_no_loop_or_is_marked_as_doubtful(judge, scenario):
    loops = judge(record(scenario, 100))["loops"]
    # Its gaps are drawn as an answer's delays would be, so timing cannot tell.
    expected = [True] if scenario is hard_work.feed_during_an_incident else []
    assert [loop["could_be_feed"] for loop in loops] == expected


@pytest.mark.parametrize(
    "scenario", [scenarios.fast_refusals, scenarios.endless_chatter, scenarios.ring_of_four], ids=name
)
def test_a_loop_is_stopped_where_the_live_guard_stops_it(judge, scenario):
    posts = record(scenario, 100)
    [loop] = judge(posts, guarded=US)["loops"]
    posted_live = record(scenario, 100, policy=Loopfuse)
    assert loop["saved"] == len(posts) - len(posted_live)


@pytest.mark.parametrize(
    "scenario", [scenarios.steady_feed, scenarios.heartbeat, hard_work.alert_storm], ids=name
)
def test_a_feed_loses_what_it_loses_to_the_live_guard(judge, scenario):
    [feed] = judge(record(scenario, 100))["feeds"]
    assert feed["suppressed"] == offered(scenario, 100) - play(scenario, Loopfuse, 100).delivered > 0
    assert feed["receivers"] == [US]


def test_a_loop_is_told_with_its_place_bots_times_rule_and_timeline(judge):
    found = judge(said(thanks(40, thread="t")))
    [loop] = found["loops"]
    assert loop == {
        "channel": "chat",
        "conversation": "lobby",
        "conversation_name": None,
        "threads": ["t"],
        "bots": ["ping", "pong"],
        "rule": "stale_turns",
        "start": "2027-01-15T08:00:00.000+00:00",
        "stopped_at": "2027-01-15T08:01:00.000+00:00",
        "end": "2027-01-15T08:06:30.000+00:00",
        "messages": 40,
        "suppressed": 34,
        "saved": 33,
        "could_be_feed": False,
        "timeline": {"step_seconds": 9.75, "messages": [1] * 40, "stopped_in_step": 6},
    }
    assert (found["messages"], found["suppressed"], found["feeds"], found["near"]) == (40, 34, [], [])


def test_the_pair_window_alone_gives_one_loop_over_all_its_cooldowns(judge):
    [loop] = judge(said(thanks(1000, gap=1)), limits(maxBotTurns=False, maxStaleTurns=False))["loops"]
    assert (loop["rule"], loop["saved"]) == ("pair_window", 959)
    assert 500 < loop["suppressed"] < 700


def test_a_person_who_speaks_into_a_loop_does_not_split_it(judge):
    person = [(at, "ann", "Stop!") for at in range(205, 2000, 300)]
    [loop] = judge(said(thanks(200), person))["loops"]
    assert loop["messages"] == 200
    assert 100 < loop["saved"] < 180


@pytest.mark.parametrize(
    "other",
    [thanks(start=200_000), thanks(start=3, bots=("tick", "tock"), thread="t")],
    ids=["later", "beside"],
)
def test_two_loops_are_two(judge, other):
    assert [(loop["messages"], loop["saved"]) for loop in judge(said(thanks(), other))["loops"]] == [
        (40, 33)
    ] * 2


def test_a_short_loop_is_found_in_months_of_a_feed_by_the_same_bots(judge):
    times = [3600 * hour for hour in range(2000)]
    found = judge(said(alerts(times), thanks(30, start=times[1000] + 20, bots=("monitor", "triage"))))
    [loop] = found["loops"]
    assert 30 <= loop["messages"] <= 32
    assert [feed["sender"] for feed in found["feeds"]] == ["monitor"]


def test_a_loop_that_keeps_coming_back_in_the_same_words_is_no_feed(judge):
    days = [1, 2, 7, 8, 20, 21, 23, 50, 90]
    found = judge(said(*(thanks(30, start=86_400 * day) for day in days)))
    assert ([loop["saved"] > 15 for loop in found["loops"]], found["feeds"]) == ([True] * len(days), [])


def test_two_bots_that_both_answer_a_feed_are_in_no_loop(judge):
    assert judge(said(alerts(range(0, 18_000, 60), ("triage", "pager"))))["loops"] == []


def test_two_bots_that_both_answer_people_lose_nothing(judge):
    questions = [
        (30 * n + delay, who, "Unknown command.")
        for n in range(200)
        for delay, who in enumerate(["ann", "a", "b"])
    ]
    assert judge(said(questions))["suppressed"] == 0


def test_an_exempt_feed_loses_nothing(judge):
    posts = said(alerts(range(600)))
    assert judge(posts)["feeds"][0]["rules"].keys() == {"pair_window"}
    assert judge(posts, limits(exempt=["monitor"]))["suppressed"] == 0


def test_a_bot_that_never_posts_meets_nothing(judge):
    found = judge(record(hard_work.alert_storm, 0, silent=US))
    assert (found["messages"], found["suppressed"], found["loops"]) == (300, 0, [])
    assert "'us' has no post" in found["warnings"][0]
    assert judge(record(hard_work.alert_storm, 0, silent=US), guarded=US)["suppressed"] == 0


def test_a_message_counts_once_however_many_bots_it_reaches(judge):
    ring = [(n, f"bot{n % 30}", "Thanks, all set here.") for n in range(3000)]
    found = judge(said(ring))
    assert len(found["loops"]) == 1
    assert len(found["loops"][0]["bots"]) == 30
    assert 2800 < found["suppressed"] < 3000


def test_as_gives_one_bot_the_guard(judge):
    [loop] = judge(said(thanks()), guarded="ping")["loops"]
    assert (loop["suppressed"], loop["saved"]) == (17, 32)


def test_work_shows_how_near_it_came_to_a_limit(judge):
    text = prose(random.Random(0))
    found = judge(said((20 * n, ("coder", "reviewer")[n % 2], next(text)) for n in range(84)))
    nearest = found["near"][0]
    assert (nearest["sender"], nearest["receiver"], nearest["rule"]) == ("coder", "reviewer", "bot_turns")
    assert (nearest["used"], nearest["limit"], found["suppressed"]) == (42, 50, 0)


@pytest.mark.parametrize("keys", [{"enabled": False}, {"exempt": ["ping", "pong"]}])
def test_a_config_that_limits_nobody_suppresses_nothing(judge, keys):
    assert judge(said(thanks(200, gap=1)), limits(**keys))["suppressed"] == 0


def test_a_config_in_dry_run_gives_the_same_report(judge):
    posts = said(thanks(), alerts(range(5000, 20_000, 60)))
    assert judge(posts, limits(dryRun=True)) == judge(posts)


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 0.5, 4, 30, 700, 90_000]),
            st.lists(st.sampled_from(["a", "b", "c", "ann"]), min_size=1, max_size=3),
            st.sampled_from([None, None, "m0", "t"]),
            st.integers(1, 40),
        ),
        max_size=8,
    )
)
def test_the_counts_add_up_in_any_history(tmp_path_factory, stretches):
    rng, at, lines = random.Random(0), 0, []
    for gap, senders, thread, count in stretches:
        for n in range(count):
            at += gap * rng.choice([1, 1, 0.3, 2])
            lines.append((at, senders[n % len(senders)], acknowledgement(rng), thread))
    found = report(write_facts(said(lines), tmp_path_factory.getbasetemp()))
    by_bots = sum(sender != "ann" for _, sender, _, _ in lines)
    assert (found["messages"], found["broken"]) == (len(lines), [])
    assert (
        found["suppressed"] == sum(each["suppressed"] for each in found["loops"] + found["feeds"]) <= by_bots
    )
    assert sum(loop["messages"] for loop in found["loops"]) <= by_bots
    for loop in found["loops"]:
        assert "ann" not in loop["bots"]
        assert loop["start"] <= loop["stopped_at"] <= loop["end"]
        assert loop["saved"] < loop["messages"] == sum(loop["timeline"]["messages"])
