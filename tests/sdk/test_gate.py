"""What `protect()` does for any library. Each plugin's own tests run it through the real SDK."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopfuse import Guard, protect
from loopfuse.sdk import Gate, ProtectError
from tests.support.messages import TURN_RULES_OFF, Clock, bot, own, person, protection
from tests.support.stores import new_guard

pytestmark = pytest.mark.usefixtures("each_store")


def as_is(facts):
    return facts


class Protected:
    def __init__(self, *, dry_run=False, **limits):
        self.clock, self.ids = Clock(), map(str, itertools.count())
        self.guard = new_guard(protection(**limits), clock=self.clock)
        self.gate = Gate(self.guard, "chat", "default", dry_run=dry_run)

    def hears(self, after=0, **fields):
        self.clock.advance(after)
        return self.gate.admits(as_is, bot(**{"id": next(self.ids), "text": "Thanks.", **fields}))

    def posts(self):
        self.gate.sent(as_is, own(id=next(self.ids), text="Thanks."))

    def loops(self, gap):
        for answers in range(100):
            if not self.hears(gap):
                return answers
            self.posts()
        return 100


def test_the_message_that_began_an_exchange_counts_towards_its_budget():
    assert Protected(maxEventsPerWindow=5, **TURN_RULES_OFF).loops(gap=0.1) == 5


@pytest.mark.parametrize("gap", [0.1, 30, 3600, 86400])
def test_a_loop_is_stopped_at_any_pace(gap):
    assert Protected().loops(gap) == 3


@pytest.mark.parametrize("budget", [1, 20])
def test_a_bot_that_has_not_posted_lately_sees_every_message_of_a_busy_feed(budget):
    logger = Protected(maxEventsPerWindow=budget)
    assert all(logger.hears(0.1) for _ in range(500))
    logger.posts()
    logger.clock.advance(600)
    assert all(logger.hears(0.1) for _ in range(500))
    assert logger.guard.status().stopped == ()


def test_that_holds_however_many_bots_have_spoken_since_it_posted():
    logger = Protected()
    logger.posts()
    assert all(logger.hears(600, sender=f"bot{n}") for n in range(200))
    assert all(logger.hears(0.1) for _ in range(500))


def test_answering_a_person_does_not_blind_a_moderation_bot_to_a_flood():
    moderator = Protected()
    for _ in range(5):
        assert all(moderator.hears(1) for _ in range(100))
        assert moderator.gate.admits(as_is, person(text="!ping"))
        moderator.posts()


def test_a_fast_loop_is_stopped_though_a_person_speaks_before_each_of_our_posts():
    protected, answers = Protected(), 0
    while answers < 100 and protected.hears(0.1):
        protected.gate.admits(as_is, person())
        protected.posts()
        answers += 1
    assert answers == 20


@pytest.mark.parametrize(("wait", "most"), [(30, 4), (130, 4), (600, 4), (3600, 76)])
def test_a_loop_is_stopped_when_each_slow_answer_follows_a_status_line(wait, most):
    protected, answers = Protected(), 0
    while answers < 500 and protected.hears(wait):
        protected.clock.advance(2)
        protected.posts()
        protected.hears(1, text="Working on it…")
        answers += 1
    assert answers <= most


STEPS = st.tuples(
    st.sampled_from([bot, bot, own, own, person, person, person]),
    st.sampled_from([0.1, 5, 200]),
    st.none() | st.integers(0, 8),  # the earlier message that its thread starts from
    st.sampled_from(["Thanks.", "Noted."]),
)


@given(st.lists(STEPS, min_size=30, max_size=60))
def test_skipping_peoples_messages_changes_no_verdict(steps):
    clock = Clock()
    reading, skipping = (
        Gate(Guard(protection(maxStaleTurns=1), clock=clock), "chat", "default") for _ in "12"
    )
    for gate in (reading, skipping):
        gate.sent(as_is, own())
        gate.admits(as_is, bot())
    for n, (make, gap, root, text) in enumerate(steps):
        clock.advance(gap)
        facts = make(id=str(n), text=text, thread=None if root is None or root >= n else str(root))
        is_skipped = make is person and skipping.skips("room", facts.thread, facts.id)
        assert reading.admits(as_is, facts) == (is_skipped or skipping.admits(as_is, facts))


def test_a_persons_message_is_skipped_only_after_another_that_could_lift_a_stop():
    protected = Protected()
    gate = protected.gate
    protected.hears()
    gate.admits(as_is, person(is_edit=True))
    gate.admits(as_is, person(timestamp=protected.clock() - 600))
    assert not gate.skips("room", None, "1")
    gate.admits(as_is, person())
    assert (gate.skips("room", None, "2"), gate.skips("room", "t", "3")) == (
        not protected.guard.is_shared,
        False,
    )
    protected.hears(thread="t")
    assert not gate.skips("room", None, "4")

    with_listed_bots = Gate(Guard({"channels": {"chat": {"bots": ["A"]}}}), "chat", "default")
    with_listed_bots.admits(as_is, person())
    assert not with_listed_bots.skips("room", None, "1")


def test_threads_that_people_began_unread_are_no_loop_however_alike_a_bot_answers_them():
    protected = Protected()
    protected.hears()
    protected.posts()
    for n in range(20):
        for id in (f"first{n}", f"question{n}"):
            if not protected.gate.skips("room", None, id):
                protected.gate.admits(as_is, person(id=id))
        assert protected.hears(10, thread=f"question{n}")
        protected.gate.sent(as_is, own(id=f"ours{n}", text="Thanks.", thread=f"question{n}"))


def test_a_long_cooldown_holds_although_the_bot_is_silent_during_it():
    protected = Protected(cooldownSeconds=1000, **TURN_RULES_OFF)
    protected.loops(gap=0.1)
    assert [protected.hears(300) for _ in range(4)] == [False, False, False, True]


def test_a_suppressed_messages_copies_and_edits_stay_hidden_after_the_stop_ends():
    protected = Protected()
    protected.loops(gap=1)
    assert not protected.hears(id="hidden")
    assert protected.gate.admits(as_is, person())
    assert not protected.hears(86400, id="hidden", is_edit=True)
    assert not protected.hears(id="hidden")
    assert protected.hears(id="new")


def test_a_dry_run_logs_the_stop_and_hides_nothing(caplog):
    assert Protected(dry_run=True).loops(gap=30) == 100
    assert sum("would have stopped" in line for line in caplog.messages) == 1


async def test_a_fault_lets_the_message_through_and_is_logged_once(caplog):
    def broken(event):
        raise KeyError(event)

    gate, delivered = Protected().gate, []
    assert all(gate.admits(broken, "confidential") for _ in range(3))
    assert len(caplog.messages) == 1
    assert await gate.aadmits(broken, "confidential")
    gate.sent(broken, "confidential")
    gate.pass_on(broken, "confidential", lambda: delivered.append(True))
    assert delivered == [True]
    assert "confidential" not in caplog.text


def test_an_object_that_no_plugin_knows_is_refused_by_name():
    with pytest.raises(ProtectError, match=r"no plugin protects a builtins\.object"):
        protect(object())
