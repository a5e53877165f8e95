import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from slack_bolt import App, Assistant, BoltRequest
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp, AsyncBoltRequest
from slack_sdk import WebClient
from slack_sdk.web.async_client import AsyncWebClient

from loopfuse import Guard, protect
from loopfuse.channels.slack.events import EventReader
from loopfuse.sdk import ProtectError
from tests.slack_channel.support import FAST_LOOP, slow_down, until
from tests.support import slack_server as wire
from tests.support.messages import protection
from tests.support.slack_server import DIRECT, PERSON, ROOM, SlackApp, bot_event, person_event

OTHER = SlackApp("other")
THANKS = "Thank you so much, have a great day!"


def bolt(slack, us, *, sync=True, **options):
    if sync:
        client = WebClient(us.bot_token, base_url=slack.api_url)
        return App(client=client, signing_secret=us.signing_secret, **options)
    client = AsyncWebClient(us.bot_token, base_url=slack.api_url)
    return AsyncApp(client=client, signing_secret=us.signing_secret, **options)


class Spy(Guard):
    def __init__(self, config=None, **options):
        super().__init__(config, **options)
        self.own, self.trips = [], []
        self.on_trip(self.trips.append)

    def observe(self, facts):
        super().observe(facts)
        if facts.sender == facts.receiver:
            self.own.append(facts)


@asynccontextmanager
async def served(app, us, mode):
    if mode == "async-http":
        runner = web.AppRunner(app.web_app())
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        us.request_url = f"http://127.0.0.1:{runner.addresses[0][1]}/slack/events"
        close = runner.cleanup
    elif mode == "async-socket":
        handler = AsyncSocketModeHandler(app, us.app_token)
        await handler.connect_async()
        close = handler.close_async
    else:
        handler = SocketModeHandler(app, us.app_token, ping_interval=1)
        handler.connect()

        def close():
            return asyncio.to_thread(handler.close)

    try:
        yield
    finally:
        await close()


@pytest.mark.parametrize("events", [("message", "app_mention"), ("app_mention",)])
@pytest.mark.parametrize("mode", ["sync-socket", "async-socket", "async-http"])
async def test_a_fast_and_a_slow_loop_are_stopped_and_a_person_is_answered(slack, mode, events):
    us = slack.install("us", events=events)
    app, finished = bolt(slack, us, sync=mode == "sync-socket"), []
    config = {"channels": {"slack": {"channels": {"C0FAST": {"botLoopProtection": FAST_LOOP}}}}}
    guard = protect(app, Spy(config, clock=slack.clock))

    def thank(event, say):
        say(f"<@{event['user']}> {THANKS}")
        finished.append(event["ts"])

    async def athank(event, say):
        await say(f"<@{event['user']}> {THANKS}")
        finished.append(event["ts"])

    async def aignore(): ...

    app.event("app_mention")(thank if mode == "sync-socket" else athank)
    app.event("message")((lambda: None) if mode == "sync-socket" else aignore)

    async def is_answered(event):
        trips, ts = len(guard.trips), slack.say(event)["ts"]
        await until(lambda: (ts in finished or len(guard.trips) > trips) and slack.is_quiet())
        return ts in finished

    async def replies_in_a_loop(room):
        for replies in range(30):
            if not await is_answered(bot_event(OTHER, f"<@{us.user}> {THANKS}", channel=room)):
                return replies

    async with served(app, us, mode):
        assert await replies_in_a_loop("C0FAST") == 5
        assert await is_answered(person_event(f"<@{us.user}> hello?", channel="C0FAST"))
        slow_down(slack)
        assert await replies_in_a_loop(ROOM) == 3
        assert await is_answered(person_event(f"<@{us.user}> hello?"))
        assert await is_answered(bot_event(OTHER, f"<@{us.user}> {THANKS}"))
    assert [trip.reason for trip in guard.trips] == ["pair_window", "stale_turns"]
    assert len(slack.posts) == 5 + 1 + 3 + 2


class Rig:
    """A sync app whose handlers have finished by the time that `offer` returns."""

    def __init__(self, slack, **options):
        self.slack, self.us = slack, slack.install("us", events=())
        self.app = bolt(slack, self.us, process_before_response=True, **options)
        self.guard = Spy(protection(**{**FAST_LOOP, "maxEventsPerWindow": 1}))
        self.seen = []

    def watch(self, label):
        def middleware(body, next):
            self.seen.append(label)
            next()

        self.app.use(middleware)

    def offer(self, event, headers=None):
        self.seen.clear()
        request = BoltRequest(body=wire.callback(self.us, event), mode="socket_mode", headers=headers)
        self.status = self.app.dispatch(request).status
        return list(self.seen)

    def fresh(self, event):
        return {**event, "ts": self.slack.next_ts()}


@pytest.fixture
def rig(slack):
    return Rig(slack)


@pytest.mark.parametrize("ignores_self", [True, False])
def test_no_middleware_sees_a_suppressed_post_its_copies_or_its_edits(slack, ignores_self):
    rig = Rig(slack, ignoring_self_events_enabled=ignores_self)
    rig.watch("before")
    protect(rig.app, rig.guard)
    rig.watch("after")
    # Only the echo tells of this post, and Bolt drops that before any middleware of the app's own.
    assert bool(rig.offer(rig.fresh(bot_event(rig.us, "hello")))) != ignores_self
    first, second = (rig.fresh(bot_event(OTHER, f"<@{rig.us.user}> hi")) for _ in range(2))

    for event, seen in ((first, ["before", "after"]), (second, [])):
        assert rig.offer(event, {"x-slack-retry-num": "0"}) == seen
        assert rig.offer(wire.mention_event(event)) == seen
        assert rig.offer(event, {"x-slack-retry-num": "1"}) == seen
        assert rig.offer(wire.edit_event(event, "changed")) == seen
        assert rig.offer(wire.mention_event({**event, "edited": {"ts": event["ts"]}})) == seen
    assert rig.status == 200
    assert rig.offer(rig.fresh(person_event("hi"))) == ["before", "after"]
    assert rig.offer({"type": "reaction_added", "user": OTHER.user}) == ["before", "after"]


def deletion(post, *, has_replies=False):
    change = wire.edit_event(post, "")
    if has_replies:
        return {**change, "message": {"subtype": "tombstone", "user": "USLACKBOT", "ts": post["ts"]}}
    del change["message"]
    return {**change, "subtype": "message_deleted", "deleted_ts": post["ts"]}


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("has_replies", [False, True])
async def test_only_a_suppressed_posts_deletion_is_hidden(slack, sync, has_replies):
    us, seen = slack.install("us", events=()), []
    app = bolt(slack, us, sync=sync, process_before_response=True)
    protect(app, protection(**{**FAST_LOOP, "maxEventsPerWindow": 1}))

    async def note(event):
        seen.append(event)

    app.event("message")((lambda event: seen.append(event)) if sync else note)

    async def is_seen(event):
        request = (BoltRequest if sync else AsyncBoltRequest)(
            body=wire.callback(us, event), mode="socket_mode"
        )
        response = app.dispatch(request) if sync else await app.async_dispatch(request)
        assert response.status == 200
        return event in seen

    await is_seen(bot_event(us, "hello", ts=slack.next_ts()))
    posts = [
        *(bot_event(OTHER, "hi", ts=slack.next_ts()) for _ in range(2)),
        person_event("hi", ts=slack.next_ts()),
    ]
    assert [await is_seen(post) for post in posts] == [True, False, True]
    assert [await is_seen(deletion(post, has_replies=has_replies)) for post in posts] == [True, False, True]
    assert await is_seen(deletion({**posts[1], "channel": "C0ELSEWHERE"}, has_replies=has_replies))


def test_a_deletion_is_nothing_to_the_guard(rig, monkeypatch):
    protect(rig.app, rig.guard)
    rig.watch("seen")
    rig.app.client.chat_postMessage(channel=ROOM, text="hello")
    posts = [rig.fresh(event) for event in (bot_event(OTHER, "a"), bot_event(OTHER, "b"), person_event("c"))]
    assert [bool(rig.offer(post)) for post in posts] == [True, False, True]
    told = []
    for method in ("check", "observe"):
        monkeypatch.setattr(rig.guard, method, lambda facts, **options: told.append(facts))
    assert [bool(rig.offer(deletion(post))) for post in posts] == [True, False, True]
    assert told == []


def test_an_assistant_does_not_see_it_either(rig):
    assistant = Assistant()

    @assistant.user_message
    def answer(say):
        rig.seen.append(say("On it")["ok"])

    rig.app.use(assistant)
    # A person's token in an app's hands: Bolt takes the post for a user's, and its self filter misses it.
    echo = person_event("On it", channel=DIRECT, thread_ts=wire.TS, bot_id="B0TOKEN", app_id=rig.us.app_id)
    protect(rig.app, rig.guard)
    rig.offer(rig.fresh(person_event("hi", channel=DIRECT, thread_ts=wire.TS)))
    assert rig.seen == [True]
    assistant.bot_message(answer)
    assert [rig.offer(rig.fresh(echo)) for _ in range(2)] == [[True], []]


def test_a_person_who_posts_through_an_app_can_be_listed(rig):
    protect(rig.app, {"channels": {"slack": {"people": [PERSON], "botLoopProtection": FAST_LOOP}}})
    rig.watch("seen")
    rig.app.client.chat_postMessage(channel=ROOM, text="hello")
    assert all(rig.offer(rig.fresh(person_event("hi", bot_id="B0RELAY"))) for _ in range(10))


def test_a_bot_that_only_listens_sees_all_of_a_feed(rig):
    protect(rig.app, rig.guard)
    rig.watch("seen")
    assert all(rig.offer(rig.fresh(wire.webhook_event("B0FEED", "disk full"))) for _ in range(30))


async def test_every_way_of_posting_is_heard_without_an_echo(rig):
    protect(rig.app, rig.guard)

    @rig.app.event("app_mention")
    def answer(say, client):
        ts = say("by say", thread_ts=wire.TS)["ts"]
        client.chat_update(channel=ROOM, ts=ts, text="by update")
        client.chat_postMessage(channel=ROOM, text="by client")
        rig.app.client.chat_postMessage(channel=ROOM, text="by app.client")

    rig.app.command("/report")(ack=lambda ack: ack(), lazy=[lambda say: say("by a lazy listener")])
    rig.offer(wire.mention_event(person_event("hi")))
    command = {"command": "/report", "channel_id": ROOM, "user_id": PERSON, "team_id": wire.TEAM}
    rig.app.dispatch(BoltRequest(body=command, mode="socket_mode"))
    await until(lambda: len(rig.guard.own) == 5)

    ids = [post["ts"] for post in rig.slack.posts]
    assert [(facts.text, facts.id, facts.is_edit) for facts in rig.guard.own] == [
        ("by say", ids[0], False),
        ("by update", ids[0], True),
        ("by client", ids[1], False),
        ("by app.client", ids[2], False),
        ("by a lazy listener", ids[3], False),
    ]
    assert {(facts.sender, facts.conversation) for facts in rig.guard.own} == {(rig.us.user, ROOM)}
    assert rig.guard.own[0].thread == wire.TS


async def test_an_async_apps_own_client_is_heard_before_any_event_and_a_failed_post_is_not(slack):
    app = bolt(slack, slack.install("us", events=()), sync=False)
    guard = protect(app, Spy())
    slack.faults["chat.postMessage"].append("not_in_channel")
    with pytest.raises(Exception, match="not_in_channel"):
        await app.client.chat_postMessage(channel=ROOM, text="lost")
    await app.client.chat_postMessage(channel=ROOM, text="good morning")
    assert [facts.text for facts in guard.own] == ["good morning"]


async def test_a_forged_request_never_reaches_the_guard(slack):
    us = slack.install("us")
    app = bolt(slack, us, sync=False)
    guard = protect(app, Spy())
    body = json.dumps(wire.callback(us, bot_event(us, "hello")))
    for secret, status, heard in (("wrong", 401, 0), (us.signing_secret, 200, 1)):
        request = AsyncBoltRequest(body=body, headers=wire.signed_headers(secret, body.encode()))
        assert ((await app.async_dispatch(request)).status, len(guard.own)) == (status, heard)


def test_a_fault_lets_messages_in_and_out(rig, monkeypatch, caplog):
    protect(rig.app, rig.guard)
    rig.watch("seen")
    monkeypatch.setattr(EventReader, "read", lambda *arguments: 1 / 0)
    assert rig.offer(bot_event(OTHER, "hi")) == ["seen"]
    assert rig.app.client.chat_postMessage(channel=ROOM, text="hi")["ok"]
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize(("sync", "hook"), [(True, "_middleware_list"), (False, "_async_middleware_list")])
def test_a_missing_hook_raises_and_leaves_the_app_alone(slack, sync, hook):
    app = bolt(slack, slack.install("us"), sync=sync)
    delattr(app, hook)
    with pytest.raises(ProtectError, match=hook):
        protect(app)
    assert type(app.client) in (WebClient, AsyncWebClient)
