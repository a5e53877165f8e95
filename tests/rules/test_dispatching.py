"""The turn rules through the real dispatcher."""

import heapq
import itertools
import random

import pytest

from benchmarks.arena.texts import acknowledgement, alert, prose
from loopfuse import Dispatcher, Facts, Guard, Reason
from loopfuse.core.dispatcher import Outcome
from tests.support.dispatching import OPEN, Bench
from tests.support.messages import Clock, bot, person

pytestmark = pytest.mark.usefixtures("each_store")


async def post_alerts(bench, numbers, gap=300, **fields):
    outcomes = []
    for n in numbers:
        bench.clock.advance(gap)
        facts = bot(id=str(n), text=f"Disk {n} is filling up.", **{k: f"{v}{n}" for k, v in fields.items()})
        outcomes += await bench.deliver(facts)
    return outcomes


@pytest.mark.parametrize("varying", [{}, {"thread": "t"}, {"sender": "hook"}])
async def test_a_feeds_withheld_messages_are_late_not_lost(varying):
    bench = Bench(lambda facts: "Looking into it.")
    outcomes = await post_alerts(bench, range(450), **varying)
    assert outcomes.count(Outcome.SUPPRESSED) == 2
    assert bench.answered == [str(n) for n in range(450)]


async def test_a_message_withheld_before_a_person_spoke_is_still_delivered():
    bench = Bench(lambda facts: "Looking into it.", requireMention=False)
    assert (await post_alerts(bench, range(4)))[-1] is Outcome.SUPPRESSED
    await bench.deliver(person(id="p"))
    await post_alerts(bench, [4])
    assert bench.answered == ["0", "1", "2", "p", "3", "4"]


async def test_a_loops_last_message_is_not_delivered_by_another_bots_proof():
    bench = Bench(lambda facts: "Thanks.")
    for n in range(4):
        bench.clock.advance(10)
        await bench.deliver(bot("looper", id=f"loop{n}", text="Thanks."))
    await post_alerts(bench, range(10))
    assert bench.answered == ["loop0", "loop1", "loop2", *map(str, range(10))]


async def test_a_stop_drops_only_its_own_threads_queued_messages():
    bench = Bench(lambda facts: "Thanks.")
    for n in range(3):
        bench.clock.advance(10)
        await bench.deliver(bot(id=str(n), text="Thanks.", thread="t"))
    bench.clock.advance(10)
    await bench.deliver(
        bot(id="work", text="Review this.", thread="u"), bot(id="3", text="Thanks.", thread="t")
    )
    assert bench.answered == ["0", "1", "2", "work"]


@pytest.mark.parametrize(
    ("limits", "resumes"), [({}, "A message from a person"), ({"maxEventsPerWindow": 2}, "resume in 60 s")]
)
async def test_a_notice_is_posted_once_and_answering_it_does_not_restart_the_loop(limits, resumes):
    bench = Bench(lambda facts: "Thanks.", botLoopProtection={"notice": True, **limits})
    posts = 0
    await bench.deliver(bot(id="start", text="Thanks."))
    while posts < len(bench.sent) < 50:
        posts += 1
        bench.clock.advance(10)
        await bench.deliver(bot(id=str(posts), text="Thanks."))
    *answers, notice = [reply for _, reply in bench.sent]
    assert {answer.text for answer in answers} == {"Thanks."}
    assert resumes in notice.text
    assert (notice.mentions, notice.text.count("\n")) == ((), 0)


class GuardedRoom:
    """Every bot has its own guard and dispatcher, and answers everything it hears."""

    def __init__(self, names, say, seed, **limits):
        self.clock, self.rng, self.say = Clock(), random.Random(seed), say
        self.posts, self.reasons, self._queue, self._ids = [], set(), [], itertools.count()
        config = {"channels": {"chat": {**OPEN, "botLoopProtection": limits}}}
        self.bots = {
            name: Dispatcher(guard=Guard(config, clock=self.clock), responder=self._respond) for name in names
        }
        for dispatcher in self.bots.values():
            dispatcher.on_outcome(lambda facts, outcome, v: v is None or self.reasons.add(v.reason))

    async def _respond(self, facts):
        assert "loopfuse" not in facts.text
        return self.say()

    async def _send(self, to, reply):
        number = next(self._ids)
        heapq.heappush(
            self._queue, (self.clock.now + self.rng.uniform(4, 30), number, to.receiver, reply.text)
        )
        return str(number)

    async def run(self):
        self._queue.append((self.clock.now, -1, "ann", "Good morning."))
        while self._queue and len(self.posts) < 1000:
            self.clock.now, number, sender, text = heapq.heappop(self._queue)
            self.posts.append(text)
            for name, dispatcher in self.bots.items():
                facts = Facts("chat", "default", "room", sender, name, sender != "ann", str(number), text)
                await dispatcher.dispatch(facts, self._send)
                await dispatcher.drain()
        return self


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("notice", [False, True])
@pytest.mark.parametrize("names", ["AB", "ABC", "ABCDE"])
@pytest.mark.parametrize("kind", ["thanks", "alerts", "prose"])
async def test_a_room_in_which_every_bot_is_guarded_goes_quiet(kind, names, notice, seed):
    rng = random.Random(seed)
    say = {"thanks": lambda: acknowledgement(rng), "alerts": lambda: alert(rng), "prose": prose(rng).__next__}
    room = await GuardedRoom(names, say[kind], seed, notice=notice).run()
    # Among five, bots that still answer each other can briefly pass for feeds with one that has stopped.
    thanks_each = 20 if len(names) <= 3 else 40
    assert len(room.posts) <= len(names) * (thanks_each if kind == "thanks" else 110)
    assert (Reason.NOTICE in room.reasons) == notice
