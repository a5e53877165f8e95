import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopfuse import Guard, Reason
from tests.rules.talk import Talk
from tests.support.messages import START, Clock, bot, own, person, protection
from tests.support.stores import new_guard

pytestmark = pytest.mark.usefixtures("each_store")

WEEK = 7 * 24 * 3600


@pytest.mark.parametrize("thread", [None, "t"])
@pytest.mark.parametrize("most", [1, 5, 50])
def test_exactly_max_bot_turns_are_answered(most, thread):
    talk = Talk(maxBotTurns=most)
    assert talk.loop(thread=thread) == most
    assert [(trip.reason, trip.thread) for trip in talk.trips] == [(Reason.BOT_TURNS, thread)]


@pytest.mark.parametrize("most", [1, 2, 10])
def test_the_opening_and_max_stale_turns_are_answered(most):
    talk = Talk(maxStaleTurns=most)
    assert talk.loop("Thank you.") == 1 + most
    assert [trip.reason for trip in talk.trips] == [Reason.STALE_TURNS]


@pytest.mark.parametrize(
    ("limits", "answers"),
    [
        ({"maxStaleTurns": False}, 50),
        ({"maxStaleTurns": False, "maxBotTurns": False}, 300),
        ({"enabled": False}, 300),
        ({"exempt": ["A"]}, 300),
        ({"dryRun": True}, 300),
    ],
)
def test_switching_rules_off(limits, answers):
    assert Talk(**limits).loop("Thank you.") == answers


def test_a_dry_run_reports_one_stop_and_never_takes_the_running_loop_for_a_feed():
    talk = Talk(dryRun=True)
    talk.loop("Thank you.")
    assert [(trip.reason, trip.dry_run) for trip in talk.trips] == [(Reason.STALE_TURNS, True)]
    assert talk.hear("Thank you.").dry_run


def test_a_bot_that_never_replies_trips_nothing():
    talk = Talk()
    assert all(talk.hear("Thank you.").allowed for _ in range(500))


@pytest.mark.parametrize("text", [None, ""])
def test_unknown_text_is_never_repetition(text):
    talk = Talk()
    for _ in range(50):
        assert talk.hear(text).allowed
        talk.say(text)
    assert talk.hear(text).reason is Reason.BOT_TURNS


def test_parts_and_edits_add_no_turn():
    talk = Talk(maxBotTurns=3)
    for turn in range(3):
        assert talk.hear(talk.news(), id=f"first{turn}", after=60).allowed
        assert all(talk.hear(talk.news(), after=0.5).allowed for _ in range(3))
        for _ in range(4):
            talk.say(talk.news(), after=0.5)
        assert talk.hear(talk.news(), id=f"first{turn}", is_edit=True).allowed
    assert talk.hear(talk.news()).reason is Reason.BOT_TURNS


@pytest.mark.parametrize("is_edit", [True, False])
def test_a_streamed_reply_is_judged_by_its_final_text_even_if_we_answered_the_placeholder(is_edit):
    talk = Talk()
    for turn in range(20):
        assert talk.hear("Thinking…", id=f"m{turn}").allowed
        talk.say("Go on.", after=1)
        talk.guard.observe(bot(id=f"m{turn}", text=talk.news(), is_edit=is_edit))


def test_news_in_a_part_without_the_mention_counts():
    talk = Talk()
    for _ in range(20):
        assert talk.hear("Here is the next step:").allowed
        talk.guard.observe(bot(id=next(talk.ids), text=talk.news()))
        talk.say("Done.")


def test_answering_every_edit_of_one_message_ends():
    talk = Talk()
    talk.hear("Status: 0", id="m")
    assert all(talk.hear(f"Status: {n}", id="m", is_edit=True).allowed for n in range(100))
    assert talk.loop("Status: again", id="m", is_edit=True) <= 6
    assert talk.hear("Status: again", id="m", is_edit=True).reason is Reason.EDIT_LOOP


@pytest.mark.parametrize("hears", ["check", "observe"])
@pytest.mark.parametrize("text", [None, "Thank you."])
def test_a_person_in_that_thread_lifts_the_stop_at_once(hears, text):
    talk = Talk()
    answers = talk.loop(text, thread="t")
    getattr(talk.guard, hears)(person(thread="t"))
    assert talk.guard.status().stopped == ()
    assert answers - 1 <= talk.loop(text, thread="t") <= answers


@pytest.mark.parametrize(
    "facts",
    [
        person(thread="other"),
        person(),
        person(thread="t", conversation="other"),
        person(thread="t", is_edit=True),
        person(thread="t", timestamp=START - 3600),
        person("feed", thread="t"),
    ],
    ids=["other thread", "main room", "other room", "edit", "history", "exempt"],
)
def test_what_does_not_lift_a_stop(facts):
    talk = Talk(exempt=["feed"])
    talk.loop("Thank you.", thread="t")
    talk.guard.check(facts)
    talk.guard.observe(facts)
    assert len(talk.guard.status().stopped) == 1


def test_a_person_does_not_end_the_pair_windows_cooldown():
    talk = Talk(maxEventsPerWindow=1)
    assert [talk.hear("One.", after=1).allowed for _ in range(2)] == [True, False]
    talk.person()
    assert talk.hear("Two.", after=1).reason is Reason.PAIR_WINDOW


def test_threads_that_people_begin_are_no_hops():
    talk = Talk()
    talk.hear("Hello.")
    for n in range(100):
        talk.person(id=f"t{n}")
        assert talk.hear("Can you look at this?", thread=f"t{n}").allowed
        talk.say("On it.", thread=f"t{n}")


def test_status_and_release():
    talk = Talk()
    talk.loop("Thank you.", thread="t")
    talk.loop(sender="B", most=7)
    (stop,) = talk.guard.status().stopped
    assert (stop.thread, stop.bots, stop.reason) == ("t", ("A", "us"), Reason.STALE_TURNS)
    assert WEEK - 200 < stop.retry_after < WEEK
    running = [
        (e.bots[0], e.used, e.limit) for e in talk.guard.status().running if e.reason is Reason.BOT_TURNS
    ]
    assert running == [("B", 7, 50)]
    assert talk.guard.release(thread="other") == 0
    assert talk.guard.release(thread="t", bot="A") == 1
    assert talk.hear("Thank you.", thread="t").allowed


def test_a_stop_left_idle_expires_after_seven_days():
    talk = Talk()
    talk.loop()
    talk.clock.advance(WEEK - 1)
    assert len(talk.guard.status().stopped) == 1
    talk.clock.advance(1)
    assert talk.guard.status().stopped == ()
    assert talk.loop() == 50


@pytest.mark.parametrize("text", [None, "Thank you."])
def test_a_stop_leaves_other_bots_and_threads_alone(text):
    talk = Talk()
    talk.loop(text, thread="t")
    assert talk.loop(sender="B", thread="t", most=40) == 40
    assert talk.loop(thread="other", most=40) == 40


def test_switching_a_rule_off_ends_its_stops():
    talk = Talk()
    talk.loop("Thank you.")
    talk.guard.config = Guard(protection(maxStaleTurns=False)).config
    assert talk.hear("Thank you.", after=1).allowed


def test_floods_of_threads_senders_and_rooms_lift_no_stop_and_leave_state_small():
    talk = Talk()
    talk.guard = Guard(clock=talk.clock, max_entries=50)
    talk.loop("Confidential words.", thread="t")
    for n in range(2000):
        talk.hear(talk.news(), f"bot{n}", thread=f"t{n}")
        talk.hear(talk.news(), f"bot{n}", thread="t")
        talk.hear(talk.news(), conversation=f"room{n}")
    assert [(e.bots[0], e.thread) for e in talk.guard.status().stopped] == [("A", "t")]
    stored = max((pickle.dumps(room) for _, room in talk.guard._state.rooms.items()), key=len)
    assert len(stored) < 100_000
    assert b"confidential" not in stored.lower()


def test_the_log_line_names_the_thread_the_rule_and_its_key(caplog):
    Talk().loop("Thank you.", thread="t")
    (line,) = caplog.messages
    for part in ("thread 't'", "stale_turns", "until a person speaks", "botLoopProtection.maxStaleTurns"):
        assert part in line


MESSAGES = st.tuples(
    st.sampled_from([bot, bot, own, own, person]),
    st.sampled_from([0, 0.5, 10, 400, WEEK]),
    st.fixed_dictionaries(
        {
            "text": st.none() | st.sampled_from(["ok", "👍", "17"]) | st.text(st.characters(), max_size=30),
            "thread": st.sampled_from([None, "t", "u"]),
            "id": st.none() | st.sampled_from("abcdefghijklmnop"),
            "is_edit": st.sampled_from([False, False, False, True]),
            "timestamp": st.none() | st.floats(START - 100, START + 5000),
        }
    ),
)


@given(st.lists(MESSAGES, max_size=60))
def test_no_history_breaks_the_guard_or_suppresses_a_person(messages):
    clock = Clock()
    guard = new_guard(protection(maxBotTurns=3, maxStaleTurns=1), clock=clock)
    for make, gap, fields in messages:
        clock.advance(gap)
        verdict = guard.check(make(**fields))
        assert verdict.allowed or make is bot
    guard.release()
    assert guard.status().stopped == ()
    assert not guard._warned_at
