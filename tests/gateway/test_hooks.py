"""`/hooks`, and the channels' paths beside it, from outside."""

import asyncio
import io
import json
from collections import Counter

import pytest

from loopfuse.core.reply import Reply
from loopfuse.gateway import bounds
from loopfuse.sdk import AccountError, HttpResponse
from tests.support.dispatching import OPEN
from tests.support.gateway import FACTS, HOOK_TOKEN, TOKEN, gateway_config, running_gateway

REMOTE = "203.0.113.7"


async def respond(facts):
    if facts.text == "crash":
        raise ValueError(facts.text)
    if facts.text == "hang":
        await asyncio.Future()
    return None if facts.text == "hush" else Reply(f"re: {facts.text}", (facts.sender,))


@pytest.fixture
async def gateway(tmp_path):
    limits = {"maxEventsPerWindow": 3, "notice": True}
    chat = {**OPEN, "responder": {"callable": f"{__name__}:respond"}, "botLoopProtection": limits}
    strict = {"responder": chat["responder"]}
    turns = {"botLoopProtection": {"maxBotTurns": 2}}
    config = gateway_config(channels={"chat": chat, "strict": strict, "turns": turns})
    async with running_gateway(tmp_path, config) as gateway:
        yield gateway


async def statuses(gateway, times, token, address=None, method="POST", path="/hooks/check"):
    return [(await gateway.request(method, path, token, address, json=FACTS)).status for _ in range(times)]


async def test_check_gives_the_guards_verdict(gateway):
    verdicts = [await gateway.hook() for _ in range(4)]
    gateway.clock.advance(10)
    allowed = {"ok": True, "allowed": True, "retry_after": None, "dry_run": False, "tripped": False}
    assert verdicts[:3] == [{**allowed, "reason": "within_limits"}] * 3
    stopped = {**allowed, "allowed": False, "reason": "pair_window"}
    assert verdicts[3] == {**stopped, "retry_after": 60, "tripped": True}
    assert await gateway.hook() == {**stopped, "retry_after": 50}
    assert await gateway.hook(sender="ann", sender_is_bot=False) == {**allowed, "reason": "person"}
    assert len(gateway.service.guard.status().stopped) == 1


async def test_observing_spends_nothing_and_reaches_the_rules(gateway):
    for _ in range(5):
        assert await gateway.hook(observe=True) == {"ok": True, "observed": True}
    assert (await gateway.hook())["allowed"]

    async def turn(n):
        gateway.clock.advance(2)
        verdict = await gateway.hook(channel="turns", id=f"m{n}", text=f"word{n} " * n)
        await gateway.hook(channel="turns", sender="us", text=f"answer {n}", observe=True)
        return verdict["reason"]

    assert [await turn(n) for n in (1, 2, 3)] == ["within_limits", "within_limits", "bot_turns"]
    await gateway.hook(channel="turns", sender="ann", sender_is_bot=False, text="go on", observe=True)
    assert await turn(4) == "within_limits"


async def test_20_wrong_tokens_lock_even_loopback_and_even_the_right_token(gateway):
    assert await statuses(gateway, 20, "guess") == [401] * 20
    for token in (HOOK_TOKEN, "guess", None):
        response = await gateway.request("POST", "/hooks/check", token, json=FACTS)
        assert (response.status, response.headers["Retry-After"]) == (429, "60")
        assert (response.content_type, await response.text()) == ("text/plain", "Too Many Requests")
    assert await statuses(gateway, 1, HOOK_TOKEN, REMOTE) == [200]
    assert await gateway.attempt({"token": TOKEN}) is None
    gateway.clock.advance(60)
    assert await statuses(gateway, 1, HOOK_TOKEN) == [200]


async def test_only_wrong_tokens_count_and_a_success_clears_them(gateway):
    await statuses(gateway, 19, "guess")
    assert await statuses(gateway, 3, None) == [401] * 3
    assert await statuses(gateway, 3, "guess", method="GET") == [405] * 3
    assert await statuses(gateway, 3, "guess", path=f"/hooks/check?token={HOOK_TOKEN}") == [400] * 3
    assert await statuses(gateway, 1, HOOK_TOKEN) == [200]
    assert await statuses(gateway, 21, "guess") == [401] * 20 + [429]


async def test_parallel_guesses_under_two_spellings_share_one_budget(gateway):
    guesses = (statuses(gateway, 1, "guess", address) for address in (REMOTE, f"::ffff:{REMOTE}") * 100)
    assert Counter(status for [status] in await asyncio.gather(*guesses)) == {401: 20, 429: 180}


async def test_the_hook_token_and_the_gateways_open_only_their_own_doors(gateway):
    assert await statuses(gateway, 1, TOKEN) == [401]
    assert await gateway.attempt({"token": HOOK_TOKEN}) is not None
    for headers in ({"X-OpenClaw-Token": HOOK_TOKEN}, {"Authorization": f"bearer  {HOOK_TOKEN}"}):
        assert (await gateway.request("POST", "/hooks/check/", headers=headers, json=FACTS)).status == 200
    assert await statuses(gateway, 1, HOOK_TOKEN, path="/hooks/wake") == [404]


@pytest.mark.parametrize(
    ("hooks", "expected"),
    [({"enabled": False}, [404, 404]), ({"enabled": True, "path": "in/bots/"}, [404, 200])],
)
async def test_hooks_are_where_the_config_puts_them(tmp_path, hooks, expected):
    async with running_gateway(tmp_path, gateway_config(hooks={"token": HOOK_TOKEN, **hooks})) as gateway:
        found = [
            await statuses(gateway, 1, HOOK_TOKEN, path=path) for path in ("/hooks/check", "/in/bots/check")
        ]
    assert [status for [status] in found] == expected


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (b"", "invalid JSON: Expecting value: line 1 column 1 (char 0)"),
        (b"[]", "expected a JSON object"),
        (b'{"text": "\xff"}', "the body is not UTF-8 text"),
        (b'{"timestamp": NaN}', "invalid JSON: NaN is not a JSON value"),
        pytest.param(b'{"timestamp": ' + b"1" * 5000 + b"}", "a number has too many digits", id="digits"),
        pytest.param(b"[" * 100_000, "JSON is nested more than 64 levels deep", id="nesting"),
        (b'{"channel": "chat", "sender": "A"}', "account, conversation, receiver, sender_is_bot required"),
        ({"senderIsBot": True}, "unknown field 'senderIsBot'; did you mean sender_is_bot?"),
        ({"conversation": -100123}, "conversation must be a string, not int"),
        ({"sender_is_bot": None}, "sender_is_bot must be true or false, not null"),
        ({"timestamp": 1_800_000_000_000}, "divide milliseconds by 1000"),
        ({"observe": "true"}, "observe must be true or false"),
        ({"sender": "A" * 1025}, "sender is over 1024 characters"),
    ],
)
async def test_a_bad_body_is_named(gateway, body, problem):
    data = body if isinstance(body, bytes) else json.dumps({**FACTS, **body})
    response = await gateway.request("POST", "/hooks/check", HOOK_TOKEN, data=data)
    answer = await response.json()
    assert (response.status, answer["ok"]) == (400, False)
    assert problem in answer["error"]


@pytest.mark.parametrize("name", ["channel", "account", "conversation", "sender", "receiver"])
async def test_a_blank_name_is_refused(gateway, name):
    for hook, fields in (
        ("check", {name: ""}),
        ("check", {name: " ", "observe": True}),
        ("message", {name: ""}),
    ):
        response = await gateway.request("POST", f"/hooks/{hook}", HOOK_TOKEN, json=FACTS | fields)
        assert (response.status, (await response.json())["error"]) == (400, f"{name} must not be blank")


async def test_hooks_that_are_off_say_how_to_switch_them_on(tmp_path):
    async with running_gateway(tmp_path, gateway_config(hooks={})) as gateway:
        response = await gateway.request("POST", "/hooks/check", HOOK_TOKEN, json=FACTS)
        assert (response.status, "set hooks.enabled" in await response.text()) == (404, True)


async def test_a_message_that_failed_can_be_sent_again_under_its_id(gateway):
    answers = [await gateway.hook("message", id="m1", text=text) for text in ("crash", "crash", "hi", "hi")]
    assert [answer["outcome"] for answer in answers] == ["failed", "failed", "replied", "duplicate"]


async def test_a_message_that_was_shed_can_be_sent_again_under_its_id(gateway, monkeypatch):
    with monkeypatch.context() as full:
        full.setattr("loopfuse.core.queues.MAX_IN_ALL", 0)
        response = await gateway.request("POST", "/hooks/message", HOOK_TOKEN, json=FACTS | {"id": "m1"})
    assert (response.status, response.headers["Retry-After"]) == (503, "2")
    assert (await gateway.hook("message", id="m1"))["outcome"] == "replied"


async def test_bodies_as_other_languages_write_them(gateway):
    # JavaScript's slice() can cut an emoji in half, and PowerShell writes a byte order mark.
    text = json.dumps({**FACTS, "text": "cut \ud83d", "thread": None, "timestamp": 1_800_000_000})
    for encoding, options in (
        ("utf-8", {"expect100": True}),
        ("utf-8-sig", {"chunked": True}),
        ("utf-16", {}),
    ):
        response = await gateway.request(
            "POST", "/hooks/check", HOOK_TOKEN, data=text.encode(encoding), **options
        )
        assert (await response.json())["reason"] == "within_limits"


@pytest.mark.parametrize("chunked", [None, True])
async def test_a_body_past_the_limit_is_refused(gateway, chunked):
    async def post(size):
        data = io.BytesIO(json.dumps(FACTS).ljust(size).encode())
        return await gateway.request("POST", "/hooks/check", HOOK_TOKEN, data=data, chunked=chunked)

    response = await post(bounds.MAX_HOOK_BYTES + 1)
    assert (response.status, await response.json()) == (413, {"ok": False, "error": "payload too large"})
    assert (await post(bounds.MAX_HOOK_BYTES)).status == 200


async def test_message_returns_each_senders_own_reply(gateway):
    answers = await asyncio.gather(
        *(gateway.hook("message", sender=f"B{n}", text=f"m{n}") for n in range(10))
    )
    assert answers == [
        {"ok": True, "outcome": "replied", "reply": {"text": f"re: m{n}", "mentions": [f"B{n}"]}}
        for n in range(10)
    ]


@pytest.mark.parametrize(
    ("fields", "status", "outcome", "why"),
    [
        ({"text": "hush"}, 200, "silent", "nothing to say"),
        ({"text": "crash"}, 502, "failed", "the responder failed"),
        ({"sender": "us"}, 200, "own", "does not answer itself"),
        ({"channel": "strict"}, 200, "denied", "channels.strict"),
        ({"id": "first"}, 200, "duplicate", "already taken"),
    ],
)
async def test_message_says_why_there_is_no_reply(gateway, fields, status, outcome, why):
    await gateway.hook("message", id="first")
    response = await gateway.request("POST", "/hooks/message", HOOK_TOKEN, json={**FACTS, **fields})
    answer = await response.json()
    assert (response.status, answer["outcome"], answer["reply"]) == (status, outcome, None)
    assert why in answer["why"]


async def test_a_stop_answers_the_requests_that_were_waiting_in_the_queue(gateway):
    queued = asyncio.Queue()
    gateway.service.dispatcher.on_outcome(lambda facts, outcome, verdict: queued.put_nowait(outcome))
    waiting = []
    for text in ("hang", "second", "third"):
        waiting.append(asyncio.create_task(gateway.hook("message", text=text)))
        assert await queued.get() == "queued"
    last = await gateway.hook("message", text="fourth")
    assert (last["outcome"], last["reason"], last["retry_after"]) == ("suppressed", "pair_window", 60)
    assert last["notice"]
    for answer in await asyncio.gather(*waiting[1:]):
        assert (answer["outcome"], "notice" in answer) == ("suppressed", False)
    await gateway.service.dispatcher.close(0)
    assert (await waiting[0])["outcome"] == "shed"


async def test_channels_listen_on_the_gateways_port_but_not_on_its_paths(gateway):
    async def take(request):
        return HttpResponse(202, request.body, "text/plain")

    listener = gateway.service.supervisor.listener
    async with listener.route("chat/a", "/events", take), listener.route("chat/b", "/hooks/chat", take):
        for path in ("/events", "/hooks/chat"):
            response = await gateway.request("POST", path, data=b"hello", headers={"X-Forwarded-Host": "a"})
            assert (response.status, await response.text()) == (202, "hello")
        assert listener._runner is None
    assert await statuses(gateway, 1, None, path="/events") == [404]
    with pytest.raises(AccountError, match="the gateway already listens at '/hooks/check'"):
        async with listener.route("chat/c", "hooks/check", take):
            pass
