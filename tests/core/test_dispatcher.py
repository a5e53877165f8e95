import asyncio

import pytest

from loopfuse.core.dispatcher import Outcome
from tests.support.dispatching import Bench
from tests.support.messages import bot, own, person

pytestmark = pytest.mark.usefixtures("each_store")


class Gate:
    """A responder that waits to be let through."""

    def __init__(self):
        self.entered, self.open = asyncio.Event(), asyncio.Event()

    async def respond(self, facts):
        if facts.conversation == "room":
            self.entered.set()
            await self.open.wait()
        return f"re: {facts.text}"


@pytest.mark.parametrize(
    ("settings", "facts", "outcome"),
    [
        ({}, own(), Outcome.OWN),
        ({}, person(is_edit=True), Outcome.EDIT),
        ({"groupPolicy": "disabled"}, person(), Outcome.DENIED),
        ({"dmPolicy": "pairing", "allowFrom": ["bob"]}, person(is_direct=True), Outcome.DENIED),
        ({"dmPolicy": "pairing", "allowFrom": ["ann"]}, person(is_direct=True), Outcome.QUEUED),
        ({"allowBots": False}, bot(mentioned=True), Outcome.BOTS_OFF),
        ({"allowBots": False, "bots": ["ann"]}, person(), Outcome.BOTS_OFF),
        ({"allowBots": False, "people": ["A"]}, bot(), Outcome.QUEUED),
        ({"allowBots": "mentions"}, bot(), Outcome.NOT_MENTIONED),
        ({"allowBots": "mentions"}, person(), Outcome.QUEUED),
        ({"allowBots": "mentions"}, bot(mentioned=True), Outcome.QUEUED),
        ({"allowBots": "mentions"}, bot(is_direct=True), Outcome.QUEUED),
        ({"requireMention": True}, person(), Outcome.NOT_MENTIONED),
        ({"requireMention": True}, person(is_direct=True), Outcome.QUEUED),
        ({"responder": None}, person(), Outcome.NO_RESPONDER),
    ],
)
async def test_admission(settings, facts, outcome):
    bench = Bench(**settings)
    assert await bench.deliver(facts) == [outcome]
    assert len(bench.sent) == (outcome is Outcome.QUEUED)


async def test_only_the_first_refusal_in_a_room_is_logged(caplog):
    bench = Bench(groupPolicy="allowlist")
    caplog.clear()
    await bench.deliver(person(), person(), person(conversation="other"))
    assert len(caplog.messages) == 2
    assert '"room"' in caplog.messages[0]


async def test_the_guard_hears_of_what_is_overheard_and_what_is_sent(monkeypatch):
    bench, observed = Bench(requireMention=True), []
    monkeypatch.setattr(bench.guard, "observe", observed.append)
    await bench.deliver(person(id="aside"), bot(id="ask", text="hi", thread="t", mentioned=True))
    assert [(f.id, f.sender, f.thread, f.text) for f in observed] == [
        ("aside", "ann", None, None),
        ("sent1", "us", "t", "re: hi"),
    ]


async def test_a_message_delivered_twice_is_answered_once():
    bench = Bench(requireMention=True)
    copy = person(id="1", mentioned=True)
    outcomes = await bench.deliver(person(id="1"), copy, copy, person(mentioned=True), person(mentioned=True))
    assert outcomes[:3] == [Outcome.NOT_MENTIONED, Outcome.QUEUED, Outcome.DUPLICATE]
    assert bench.answered == ["1", None, None]


async def test_one_conversation_is_in_order_and_does_not_hold_up_another():
    gate = Gate()
    bench = Bench(gate.respond)
    for facts in (person(id="1"), person(id="2"), person(id="other", conversation="other"), person(id="3")):
        await bench.offer(facts)
    while not bench.sent:
        await asyncio.sleep(0)
    gate.open.set()
    await bench.dispatcher.drain()
    assert bench.answered == ["other", "1", "2", "3"]


async def test_a_trip_on_arrival_drops_only_that_exchanges_queued_messages():
    gate = Gate()
    bench = Bench(gate.respond, botLoopProtection={"maxEventsPerWindow": 3})
    await bench.offer(bot(id="a1"))
    await gate.entered.wait()
    for facts in (bot(id="a2"), person(id="p"), bot("B", id="b"), bot(id="a3")):
        await bench.offer(facts)
    assert await bench.offer(bot(id="a4")) is Outcome.SUPPRESSED
    gate.open.set()
    await bench.dispatcher.drain()
    assert bench.answered == ["a1", "p", "b"]


async def test_a_dry_run_answers_everything():
    bench = Bench(botLoopProtection={"maxEventsPerWindow": 1, "dryRun": True})
    await bench.deliver(*(bot(id=str(n)) for n in range(4)))
    assert bench.answered == ["0", "1", "2", "3"]


async def test_a_full_queue_sheds_bots_first_and_never_a_person_silently(caplog):
    gate = Gate()
    bench = Bench(gate.respond, queue_size=2)
    await bench.offer(person(id="p0"))
    await gate.entered.wait()
    arrivals = person(id="p1"), bot(id="a1"), bot(id="a2"), person(id="p2"), person(id="p3")
    outcomes = [await bench.offer(facts) for facts in arrivals]
    gate.open.set()
    await bench.dispatcher.drain()
    assert outcomes == [Outcome.QUEUED, Outcome.QUEUED, Outcome.SHED, Outcome.QUEUED, Outcome.SHED]
    assert bench.answered == ["p0", "p1", "p2"]
    assert "dropped a person's message 'p3'" in caplog.text


async def test_an_edit_updates_a_message_that_is_still_queued():
    bench = Bench()
    await bench.deliver(bot(id="1", text="…"), bot(id="1", text="final", is_edit=True))
    assert [reply.text for _, reply in bench.sent] == ["re: final"]


async def test_a_failed_send_affects_nothing_else(caplog):
    bench = Bench()

    async def broken(to, reply):
        raise OSError("confidential")

    await bench.dispatcher.dispatch(person(id="1"), broken)
    await bench.deliver(person(id="2"))
    assert bench.answered == ["2"]
    assert "OSError" in caplog.text
    assert "confidential" not in caplog.text


async def test_closing_names_each_message_that_goes_unanswered(caplog):
    gate = Gate()
    bench = Bench(gate.respond)
    await bench.offer(person(id="1"))
    await bench.offer(person(id="2"))
    await gate.entered.wait()
    await bench.dispatcher.close(0)
    assert sum("dropped a person's message" in line for line in caplog.messages) == 2
