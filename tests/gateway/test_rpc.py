"""The handshake, calls, events and the write limiter, from outside."""

import asyncio
import json

import pytest

from loopfuse.gateway import bounds
from loopfuse.gateway.methods import Params, RpcError
from loopfuse.gateway.patience import Patience
from tests.support.gateway import DEVICES, TOKEN, gateway_config, request_frame, running_gateway

VIEWER, DEPLOYER = ({"deviceToken": device["token"]} for device in DEVICES.values())
ALL_SCOPES = ["operator.admin", "operator.read", "operator.write"]


class Note(Params):
    note_text: str = ""


@pytest.fixture
async def gateway(tmp_path):
    async def echo(params, caller):
        return {"text": params.note_text, "device": caller.device_id}

    async with running_gateway(tmp_path, gateway_config(auth={"devices": DEVICES})) as gateway:
        gateway.service.methods.register("notes.read", echo, params=Note, scope="operator.read")
        gateway.service.methods.register("notes.write", echo, params=Note, write=True)
        gateway.service.methods.register("worktrees.create", echo, params=Note)
        yield gateway


def write_refusal(method, seconds):
    return {
        "code": "UNAVAILABLE",
        "message": f"rate limit exceeded for {method}; retry after {seconds}s",
        "retryable": True,
        "retryAfterMs": seconds * 1000,
        "details": {"method": method, "limit": "30 per 60s"},
    }


async def patch(client, change):
    base = (await client.call("config.get"))["payload"]["hash"]
    return await client.call("config.patch", {"raw": json.dumps(change), "baseHash": base})


async def test_challenge_hello_and_ticks(tmp_path, monkeypatch):
    monkeypatch.setattr(bounds, "TICK_SECONDS", 0.02)
    async with running_gateway(tmp_path) as gateway:
        client, silent = await gateway.login(), await gateway.open()
        ticks = [await client.event() for _ in range(2)]
        await silent.connect({})
    assert (client.challenge["event"], silent.events) == ("connect.challenge", [])
    assert client.challenge["payload"]["nonce"] != silent.challenge["payload"]["nonce"]
    assert (client.hello["type"], client.hello["protocol"]) == ("hello-ok", 4)
    assert client.hello["policy"]["tickIntervalMs"] == 20
    assert "config.patch" in client.hello["features"]["methods"]
    assert [(tick["event"], tick["seq"], type(tick["payload"]["ts"])) for tick in ticks] == [
        ("tick", 1, int),
        ("tick", 2, int),
    ]


@pytest.mark.parametrize(
    ("fields", "message", "code"),
    [
        ({"minProtocol": 3, "maxProtocol": 3}, "protocol mismatch", 1002),
        ({"role": "node"}, 'invalid role: this gateway serves only "operator"', 1008),
        ({"minProtocol": "4"}, "invalid connect params: minProtocol: Input should be a valid integer", 1008),
    ],
)
async def test_a_refused_handshake_says_why_and_closes(gateway, fields, message, code):
    client = await gateway.open()
    assert (await client.connect({"token": TOKEN}, **fields))["error"]["message"] == message
    assert await client.closing() == (code, message)


async def test_nothing_is_called_before_connect(gateway):
    client = await gateway.open()
    error = (await client.call("health"))["error"]
    assert error == {"code": "INVALID_REQUEST", "message": "invalid handshake: first request must be connect"}
    assert (await client.closing())[0] == 1008


@pytest.mark.parametrize(
    ("auth", "asked", "granted"),
    [
        ({"token": TOKEN}, None, ALL_SCOPES),
        ({"token": TOKEN}, ["operator.read", "operator.pairing"], ["operator.read"]),
        (DEPLOYER, ["operator.admin"], ALL_SCOPES),
        (VIEWER, ["operator.admin"], ["operator.read"]),
    ],
)
async def test_the_server_decides_the_scopes(gateway, auth, asked, granted):
    client = await gateway.login(auth, scopes=asked)
    assert client.hello["auth"] == {"role": "operator", "scopes": granted}
    assert (await client.call("notes.write"))["ok"] == (granted == ALL_SCOPES)


async def test_refused_calls_leave_the_socket_open(gateway, caplog):
    async def refuse(params, caller):
        raise RpcError("not today", "UNAVAILABLE", retryable=True)

    async def crash(params, caller):
        raise ValueError("confidential")

    async def unsendable(params, caller):
        return {"number": float("nan")}

    for handler in (refuse, crash, unsendable):
        gateway.service.methods.register(handler.__name__, handler, scope=None)
    client = await gateway.login(VIEWER)
    assert (await client.call("config.patch"))["error"] == {
        "code": "FORBIDDEN",
        "message": "missing scope: operator.admin",
        "details": {
            "code": "MISSING_SCOPE",
            "missingScope": "operator.admin",
            "requiredScopes": ["operator.admin"],
        },
    }
    for method, params, message in [
        ("update.run", {}, "unknown method: update.run"),
        ("connect", {}, "connect is only valid as the first request"),
        ("notes.read", [1], "invalid notes.read params: params: must be an object"),
        (
            "notes.read",
            {"noteText": 1},
            "invalid notes.read params: noteText: Input should be a valid string",
        ),
        ("refuse", {}, "not today"),
        ("crash", {}, "crash failed; the gateway's log says where"),
        ("unsendable", {}, "unsendable failed; the gateway's log says where"),
    ]:
        assert (await client.call(method, params))["error"]["message"] == message
    assert (await client.call("notes.read", {"noteText": "é"}))["payload"] == {
        "text": "é",
        "device": "viewer",
    }
    assert "'crash' failed: ValueError" in caplog.text and "confidential" not in caplog.text


@pytest.mark.parametrize(
    "method",
    [
        "config.apply",
        "config.patch",
        "plugins.setEnabled",
        "gateway.restart.request",
        "notes.write",
        "worktrees.create",
    ],
)
async def test_the_31st_write_in_a_minute_is_refused_and_failed_ones_count(gateway, method):
    client = await gateway.login()
    answers = [await client.call(method, {"noSuchParameter": 1}) for _ in range(31)]
    assert [answer["error"]["code"] for answer in answers[:30]] == ["INVALID_REQUEST"] * 30
    assert answers[30]["error"] == write_refusal(method, 60)


async def test_a_write_budget_belongs_to_a_method_a_verified_device_and_an_address(gateway):
    client = await gateway.login()
    assert all([(await client.call("notes.write"))["ok"] for _ in range(30)])
    gateway.clock.advance(45)
    again = await gateway.login(device={"id": "made-up"})
    assert (await again.call("notes.write"))["error"] == write_refusal("notes.write", 15)
    assert (await again.call("worktrees.create"))["ok"]
    assert all([(await again.call("notes.read"))["ok"] for _ in range(31)])
    for other in (await gateway.login(DEPLOYER), await gateway.login(address="203.0.113.7")):
        assert (await other.call("notes.write"))["ok"]
    gateway.clock.advance(15)
    assert (await client.call("notes.write"))["ok"]


async def test_a_write_without_the_scope_spends_nothing(gateway):
    reader = await gateway.login(scopes=["operator.read"])
    assert {(await reader.call("notes.write"))["error"]["code"] for _ in range(31)} == {"FORBIDDEN"}
    assert (await (await gateway.login()).call("notes.write"))["ok"]


async def test_a_slow_call_holds_up_no_other_and_only_so_many_run_at_once(gateway):
    running, release = [], asyncio.Event()

    async def slow(params, caller):
        running.append(None)
        await release.wait()
        return {}

    gateway.service.methods.register("slow", slow)
    client, other = await gateway.login(), await gateway.login()
    await client.socket.send_json(request_frame("slow", id="first"))
    assert (await client.call("health"))["ok"]
    for n in range(99):
        await client.socket.send_json(request_frame("slow", id=f"call{n}"))
    for _ in range(5):
        await other.call("health")
    assert len(running) == bounds.MAX_CALLS_AT_ONCE
    release.set()
    assert len({(await client.response())["id"] for _ in range(100)}) == 100


async def test_an_event_reaches_only_those_with_its_scope(gateway):
    admin, viewer = await gateway.login(), await gateway.login(VIEWER)
    gateway.server.broadcast("private", {}, scope="operator.admin")
    gateway.server.broadcast("news", {"n": 1})
    assert await viewer.event() == {"type": "event", "event": "news", "payload": {"n": 1}, "seq": 1}
    assert [(await admin.event())["event"] for _ in range(2)] == ["private", "news"]


async def test_a_rotated_secret_closes_its_sockets_after_their_last_answer(gateway):
    client, bystander, viewer = await gateway.login(), await gateway.login(), await gateway.login(VIEWER)
    assert (await patch(client, {"gateway": {"auth": {"token": "rotated"}}}))["ok"]
    assert await client.closing() == await bystander.closing() == (4001, "gateway auth changed")
    assert (await viewer.call("health"))["ok"]
    assert await gateway.attempt({"token": TOKEN}) is not None

    client = await gateway.login({"token": "rotated"})
    assert (await patch(client, {"gateway": {"auth": {"devices": {"viewer": None}}}}))["ok"]
    assert (await viewer.closing())[0] == 4001
    assert (await client.call("health"))["ok"]


@pytest.mark.parametrize(
    ("restarting", "closing"), [(True, (1012, "service restart")), (False, (1001, "gateway stopping"))]
)
async def test_stopping_tells_clients_and_answers_their_calls(gateway, restarting, closing):
    release = asyncio.Event()

    async def slow(params, caller):
        await release.wait()
        return {}

    gateway.service.methods.register("slow", slow)
    client, stranger = await gateway.login(), await gateway.open()
    await client.socket.send_json(request_frame("slow", id="slow"))
    await client.call("health")
    stopping = asyncio.create_task(gateway.server.stop(Patience("the test", 20), restarting=restarting))
    shutdown = await client.event()
    assert (shutdown["event"], "restartExpectedMs" in shutdown["payload"]) == ("shutdown", restarting)
    release.set()
    assert (await client.response())["id"] == "slow"
    assert await client.closing() == await stranger.closing() == closing
    await stopping
    await gateway.server.start()
    assert await gateway.attempt({"token": TOKEN}) is None


async def test_a_method_that_returns_nothing_has_succeeded(gateway):
    async def quiet(params, caller):
        pass

    gateway.service.methods.register("quiet", quiet)
    frame = await (await gateway.login()).call("quiet")
    assert (frame["ok"], frame["payload"]) == (True, {})


async def test_hello_and_health_tell_the_same_uptime(gateway):
    gateway.clock.advance(90)
    client = await gateway.login()
    assert (
        client.hello["snapshot"]["uptimeMs"] == (await client.call("health"))["payload"]["uptimeMs"] == 90_000
    )


@pytest.mark.parametrize(("auth", "who"), [(None, "the client"), (DEPLOYER, "device 'deployer'")])
async def test_the_log_names_a_device_only_if_there_is_one(gateway, caplog, auth, who):
    caplog.set_level("INFO")
    client = await gateway.login(auth)
    await patch(client, {"channels": {"defaults": {"allowBots": True}}})
    for _ in range(30):
        await client.call("guard.release", {"all": True})
    for deed in ("changed", "released", "has reached its limit"):
        assert f"{who} at 127.0.0.1 {deed}" in caplog.text


async def test_a_lockout_too_long_for_a_clock_is_refused(gateway):
    frame = await patch(await gateway.login(), {"gateway": {"auth": {"rateLimit": {"lockoutMs": 10**400}}}})
    assert "lockoutMs: must be a whole number above 0, up to 9007199254740991" in frame["error"]["message"]
