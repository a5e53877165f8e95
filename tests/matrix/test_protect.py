"""`protect()` on real matrix-nio clients against real Synapse."""

import asyncio
import time

import nio
import pytest

from loopfuse import Guard, protect
from loopfuse.sdk import ProtectError
from loopfuse.sdk.testing import ManualClock

POLITE = "Thanks! Standing by."
BUDGET = 3
FAST = {"maxEventsPerWindow": BUDGET, "maxBotTurns": False, "maxStaleTurns": False}


def config(*bots, **limits):
    return {"channels": {"matrix": {"bots": [bot.id for bot in bots], "botLoopProtection": limits}}}


def trips_of(guard):
    trips = []
    guard.on_trip(trips.append)
    return trips


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def say(client, room, text):
    content = {"msgtype": "m.text", "body": text}
    return client.room_send(room, "m.room.message", content, ignore_unverified_devices=True)


def listen(client):
    seen = []
    client.add_event_callback(lambda room, event: seen.append(event.body), nio.RoomMessage)
    return seen


@pytest.fixture
async def client_of(synapse, tmp_path):
    clients = []

    async def client_of(user, *, token_only=False):
        clients.append(client := nio.AsyncClient(synapse.url, store_path=str(tmp_path)))
        if token_only:
            client.access_token = user.token
        else:
            client.restore_login(user.id, user.request("GET", "/account/whoami")["device_id"], user.token)
            await client.keys_upload()
        await client.sync()
        return client

    yield client_of
    for client in clients:
        await client.close()


@pytest.fixture
async def chat(client_of, person):
    """Starts a client that thanks every other bot, and answers the person. It is not yet protected."""
    tasks = []

    def chat(client, user, before_answer=lambda: None, **sync):
        async def answer(room, event):
            if event.sender == person.id:
                await say(client, room.room_id, "Here")
            elif event.sender != user.id and event.body == POLITE:
                before_answer()
                await say(client, room.room_id, POLITE)

        client.add_event_callback(answer, nio.RoomMessageText)
        tasks.append(asyncio.create_task(client.sync_forever(30_000, **sync)))

    yield chat
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@pytest.mark.parametrize("how", ["shared guard", "own lists", "token only", "encrypted"])
async def test_a_fast_loop_is_stopped_and_a_person_is_answered(synapse, person, client_of, chat, how):
    ann, bob = synapse.user("ann"), synapse.user("bob")
    room = person.create_room(ann, bob, encrypted=how == "encrypted")
    clients = [await client_of(user, token_only=how == "token only") for user in (ann, bob)]
    if how == "own lists":
        trips = [trips_of(protect(client, config(ann, bob, **FAST))) for client in clients][1]
    else:
        trips = trips_of(guard := Guard(config(**FAST)))
        protect(clients[0], guard, account="ann")
        protect(clients[1], guard, account="bob")
    seen = listen(clients[0])
    await say(clients[0], room, POLITE)
    for client, user in zip(clients, (ann, bob), strict=True):
        chat(client, user)

    await until(lambda: trips)
    person.say(room, "Are you there?")
    await until(lambda: len(person.messages(room, ann)) == BUDGET + 2 and "Here" in seen)
    await until(lambda: len(person.messages(room, bob)) == BUDGET + 1)
    assert (trips[0].reason, trips[0].sender) == ("pair_window", ann.id)
    assert seen.count(POLITE) == 2 * BUDGET + 1


@pytest.mark.parametrize("hears_echo", [True, False])
async def test_a_slow_polite_loop_is_stopped_at_default_limits(synapse, person, client_of, chat, hears_echo):
    ann, bob = synapse.user("ann"), synapse.user("bob")
    room = person.create_room(ann, bob)
    protected, other = await client_of(ann), await client_of(bob)
    # A timestamp in the guard's future counts as now, so this clock sets the pace.
    clock = ManualClock(time.time() - 86_400)
    trips = trips_of(protect(protected, Guard(config(bob), clock=clock)))
    sync_filter = None if hears_echo else {"room": {"timeline": {"not_senders": [ann.id]}}}
    chat(protected, ann, sync_filter=sync_filter)
    chat(other, bob, lambda: clock.advance(30))
    bob.say(room, POLITE)

    await until(lambda: trips)
    assert [trip.reason for trip in trips] == ["stale_turns"]
    answers = len(person.messages(room, ann))
    assert answers <= 6
    person.say(room, "Are you there?")
    await until(lambda: person.texts(room, ann) == [POLITE] * answers + ["Here"])
    clock.advance(30)
    bob.say(room, POLITE)
    await until(lambda: len(person.messages(room, ann)) > answers + 1)


async def test_nothing_sees_a_suppressed_message_or_its_edits(synapse, person, bot, client_of):
    other = synapse.user("other")
    room = person.create_room(bot, other)
    unheard = other.say(room, "before the start")
    client = await client_of(bot)
    before = listen(client)
    protect(client, config(other, maxEventsPerWindow=1))
    after = listen(client)
    await say(client, room, "ready")
    other.say(room, "one")
    suppressed = other.say(room, "two")
    asked = person.say(room, "a")
    for target in (suppressed, unheard, asked):  # nio hands on even an edit of someone else's message
        other.edit(room, target, "edited")
    person.edit(room, asked, "b")

    response = await client.sync()
    returned = [event.body for event in response.rooms.join[room].timeline.events]
    assert before == after == returned == ["ready", "one", "a", "* b"]


async def test_an_unlisted_sender_is_a_person_unless_it_sends_notices(synapse, person, bot, client_of):
    other = synapse.user("other")
    room = person.create_room(bot, other)
    client = await client_of(bot)
    protect(client, config(maxEventsPerWindow=1))
    seen = listen(client)
    await say(client, room, "ready")
    for msgtype in ("m.text", "m.notice") * 3:
        other.say(room, msgtype, msgtype=msgtype)
    await client.sync()
    assert (seen.count("m.text"), seen.count("m.notice")) == (3, 1)


async def test_a_bot_that_does_not_post_sees_a_whole_feed(person, bot, room, client_of):
    client = await client_of(bot)
    protect(client, config(person, maxEventsPerWindow=1))
    seen = listen(client)
    await client.room_send(room, "m.room.message", {"no": "msgtype, so it is refused"})
    for _ in range(5):
        person.say(room, "Disk full")
    await client.sync()
    assert seen == ["Disk full"] * 5


def test_a_missing_hook_raises_and_leaves_the_client_alone(synapse, monkeypatch):
    client = nio.AsyncClient(synapse.url)
    monkeypatch.setattr(nio.AsyncClient, "_handle_joined_rooms", None)
    with pytest.raises(ProtectError, match="_handle_joined_rooms is gone"):
        protect(client)
    assert "_on_event" not in vars(client)
