import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import pytest

from benchmarks.ports import free_port
from loopfuse import Dispatcher, Guard
from loopfuse.channels.slack import delivery, transport
from loopfuse.sdk.supervisor import Supervisor
from tests.slack_channel.support import until
from tests.support import slack_server as wire
from tests.support.slack_server import ROOM, person_event, webhook_event

OPEN = {"groupPolicy": "open", "allowBots": True, "requireMention": False}


@asynccontextmanager
async def running(slack, *, http=False, responder=lambda facts: f"re: {facts.text}", identity=None, **keys):
    port = free_port()
    url = f"http://127.0.0.1:{port}/slack/events" if http else None
    app = slack.install("us", request_url=url, identity=identity or {})
    guard = Guard({"gateway": {"port": port}, "channels": {"slack": {**OPEN, **slack.account(app), **keys}}})
    dispatcher, heard = Dispatcher(guard.config, guard, responder=responder), []
    dispatcher.on_outcome(lambda facts, outcome, verdict: heard.append((facts, outcome)))

    async def outcome_of(event):
        ts = slack.say(event)["ts"]
        return (await until(lambda: [pair for pair in heard if pair[0].id == ts]))[0]

    async with Supervisor(dispatcher, sleep=lambda seconds: asyncio.sleep(0)) as supervisor:
        await until(lambda: supervisor.health()[0].state in ("connected", "failed"))
        yield SimpleNamespace(
            app=app,
            heard=heard,
            outcome_of=outcome_of,
            drain=dispatcher.drain,
            health=lambda: supervisor.health()[0],
        )
        await dispatcher.close(grace_seconds=0)


@pytest.mark.parametrize("http", [False, True])
async def test_every_event_is_acked_while_the_responder_is_busy(slack, http):
    async def never(facts):
        await asyncio.Future()

    async with running(slack, http=http, responder=never, botLoopProtection={"maxEventsPerWindow": 1}) as bot:
        slack.deliver(bot.app, {"type": "reaction_added"})
        slack.deliver(bot.app, person_event("odd", ts="soon"))
        outcomes = [(await bot.outcome_of(webhook_event("B0HOOK", "hi")))[1] for _ in range(2)]
        await until(slack.is_quiet)
    assert outcomes == ["queued", "suppressed"]


async def test_a_retry_may_be_the_first_copy_and_our_own_post_is_handed_over(slack):
    async with running(slack) as bot:
        event = person_event("hi", ts=slack.next_ts())
        for retry, copy in enumerate((event, wire.mention_event(event), event), 1):
            slack.deliver(bot.app, copy, retry=retry)
        await until(lambda: len(bot.heard) == 4)
    assert sorted(outcome for _, outcome in bot.heard) == ["duplicate", "duplicate", "own", "queued"]
    assert [(post["text"], post["mrkdwn"], post["unfurl_links"]) for post in slack.posts] == [
        ("re: hi", False, False)
    ]


@pytest.mark.parametrize("has_scope", [True, False])
async def test_a_bot_id_is_looked_up_once(slack, has_scope):
    other = slack.install("other", events=())
    slack.scopes -= set() if has_scope else {"users:read"}
    async with running(slack) as bot:
        ids = (other.bot_id, other.bot_id, "B0WORKFLOW")
        senders = [(await bot.outcome_of(webhook_event(bot_id, "hi")))[0].sender for bot_id in ids]
    assert senders == [other.user if has_scope else other.bot_id] * 2 + ["B0WORKFLOW"]
    assert slack.calls.count("bots.info") == 2


@pytest.mark.parametrize(
    ("fault", "posts", "logged"),
    [(429, 1, ""), ("drop", 1, "may have been posted"), ("not_in_channel", 0, "invite the bot")],
)
async def test_a_rate_limit_is_waited_out_and_a_lost_answer_is_not_doubled(
    slack, caplog, fault, posts, logged
):
    slack.faults["chat.postMessage"].append(fault)
    async with running(slack) as bot:
        await bot.outcome_of(person_event("hi"))
        await bot.drain()
    assert len(slack.posts) == posts
    assert logged in caplog.text if logged else "could not reply" not in caplog.text


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"botToken": "xoxb-old"}, "rejected botToken (invalid_auth)"),
        ({"appToken": "xapp-old"}, "rejected appToken (invalid_auth)"),
        ({"identity": {"is_enterprise_install": True}}, "install it in a single workspace"),
    ],
)
async def test_what_retrying_cannot_mend_stops_the_account(slack, keys, cause):
    async with running(slack, **keys) as bot:
        assert bot.health().state == "failed" and cause in bot.health().problem


async def test_an_outage_at_login_is_retried_and_a_revoked_token_is_not(slack):
    slack.faults["auth.test"] += ["service_unavailable", None, "token_revoked"]
    async with running(slack) as bot:
        assert bot.health().state == "connected"
        slack.deliver(bot.app, {"type": "tokens_revoked"})
        await until(lambda: bot.health().state == "failed")
        assert "token_revoked" in bot.health().problem


@pytest.mark.parametrize("politely", [True, False])
async def test_it_reconnects_and_a_routine_renewal_is_no_outage(slack, caplog, monkeypatch, politely):
    monkeypatch.setattr(delivery, "_RENEWAL_SECONDS", 0)
    async with running(slack) as bot:
        await asyncio.to_thread(slack.hang_up, bot.app, politely=politely)
        await until(lambda: bot.app.connections == 2)
        assert (await bot.outcome_of(person_event("still there?")))[1] == "queued"
    assert ("connection was lost" in caplog.text) != politely


async def test_a_renewal_that_drags_on_is_an_outage(slack, monkeypatch, caplog):
    monkeypatch.setattr(delivery, "_RENEWAL_SECONDS", 0)
    monkeypatch.setattr("loopfuse.sdk.account.ROUTINE_GAP_SECONDS", 0)
    async with running(slack) as bot:
        await asyncio.to_thread(slack.hang_up, bot.app, politely=True)
        await until(lambda: "slack/default is not connected: Slack asked for a new" in caplog.text)
        await until(lambda: bot.health().state == "connected")


async def test_rooms_are_found_by_name_also_after_a_later_invitation(slack, caplog):
    slack.rooms = [{"id": "C0FIRST", "name": "first"}, {"id": ROOM, "name": "ops"}]
    async with running(slack, groupPolicy="allowlist", channels={"#Ops": {}, "secret": {}}) as bot:
        slack.rooms.append({"id": "G0SECRET", "name": "secret", "is_private": True})
        rooms = (ROOM, "C0FIRST", "G0SECRET")
        outcomes = [(await bot.outcome_of(person_event("hi", channel=room)))[1] for room in rooms]
    assert outcomes == ["queued", "denied", "queued"]
    assert "cannot find the room 'secret'" in caplog.text and "Ops" not in caplog.text


async def test_without_the_scopes_a_named_room_is_reported_and_not_opened(slack, caplog):
    slack.rooms, slack.scopes = [{"id": ROOM, "name": "ops"}], set()
    async with running(slack, groupPolicy="allowlist", channels={"#ops": {}}) as bot:
        assert (await bot.outcome_of(person_event("hi")))[1] == "denied"
    assert "give the app channels:read and groups:read" in caplog.text


async def test_http_takes_only_fresh_signed_requests(slack, caplog, monkeypatch):
    async with running(slack, http=True) as bot, aiohttp.ClientSession() as session:

        async def post(body, secret=bot.app.signing_secret, age=0):
            headers = wire.signed_headers(secret, body, age=age) if secret else {}
            async with session.post(bot.app.request_url, data=body, headers=headers) as answer:
                return answer.status, await answer.text()

        event = json.dumps(wire.callback(bot.app, person_event("hi"))).encode()
        challenge = b'{"type": "url_verification", "challenge": "abc"}'
        refused = [await post(event, "wrong"), await post(event, None), await post(event, age=400)]
        assert {status for status, _ in [*refused, await post(challenge, "wrong")]} == {401}
        assert await post(challenge) == (200, '{"challenge": "abc"}')
        assert [(await post(body))[0] for body in (b"[1]", b"{", b" " * 1_048_577)] == [400, 400, 413]
        monkeypatch.setattr(transport, "MAX_WAITING", 0)
        assert (await post(event))[0] == 503
        assert bot.heard == []
    assert caplog.text.count("check signingSecret") == 1
