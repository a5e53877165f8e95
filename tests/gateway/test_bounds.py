"""The stated limits on sockets and frames, and malformed input of every kind."""

import asyncio
import contextlib
import json
import logging

import aiohttp
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loopfuse.gateway import bounds
from loopfuse.sdk import listener
from tests.support.gateway import FACTS, HOOK_TOKEN, TOKEN, connect_params, request_frame, running_gateway

REMOTE = "203.0.113.7"
POST = f"POST /hooks/check HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {HOOK_TOKEN}\r\n".encode()
UPGRADE = (
    b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)


@pytest.fixture
async def gateway(tmp_path, caplog):
    async with running_gateway(tmp_path) as gateway:
        yield gateway
    assert not faults(caplog.get_records("call"))


def faults(records):
    return [record.getMessage() for record in records if record.exc_info or record.levelno >= logging.ERROR]


@contextlib.asynccontextmanager
async def raw_socket(gateway, data=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.server.port)
    with contextlib.closing(writer):
        writer.write(data)
        async with asyncio.timeout(20):
            yield reader, writer


def padded(frame, size):
    return json.dumps(frame).ljust(size)


async def test_frames_have_a_size_limit_that_is_lower_before_connect(gateway):
    connect = request_frame("connect", connect_params({"token": TOKEN}))
    client = await gateway.open()
    await client.socket.send_str(padded(connect, bounds.MAX_CONNECT_BYTES + 1))
    assert (await client.closing())[0] == 1009

    client = await gateway.open()
    await client.socket.send_str(padded(connect, bounds.MAX_CONNECT_BYTES))
    assert (await client.response())["payload"]["policy"]["maxPayload"] == bounds.MAX_FRAME_BYTES
    await client.socket.send_str(padded(request_frame("health"), bounds.MAX_FRAME_BYTES))
    assert (await client.response())["ok"]


async def test_a_frame_that_announces_too_much_is_refused_unread(gateway):
    header = b"\x81\xff" + (bounds.MAX_FRAME_BYTES + 1).to_bytes(8)
    async with raw_socket(gateway, UPGRADE + b"\r\n") as (reader, writer):
        await reader.readuntil(b"connect.challenge")
        writer.write(header)
        assert (await reader.read()).endswith(b"\x88\x02" + (1009).to_bytes(2))


@pytest.mark.parametrize(("depth", "refused"), [(64, False), (65, True), (100_000, True)])
async def test_nesting_has_a_limit(gateway, depth, refused):
    client = await gateway.login()
    nested = "[" * (depth - 1) + "]" * (depth - 1)
    await client.socket.send_str(f'{{"type": "req", "id": "1", "method": "health", "more": {nested}}}')
    error = (await client.response()).get("error", {})
    assert error.get("message") == (
        "invalid request frame: JSON is nested more than 64 levels deep" if refused else None
    )


async def test_an_address_gets_32_unauthenticated_sockets_and_each_ending_frees_one(gateway):
    for _ in range(40):
        failed = await gateway.request("GET", "/", address=REMOTE, headers={"Upgrade": "websocket"})
        assert failed.status == 400
    waiting = [await gateway.open(REMOTE) for _ in range(32)]
    upgrade = UPGRADE + f"X-Forwarded-For: {REMOTE}\r\n\r\n".encode()
    async with raw_socket(gateway, upgrade) as (reader, _):
        assert (await reader.readuntil(b"Too many unauthenticated sockets")).startswith(b"HTTP/1.1 503")
    bystander = await gateway.login(address="203.0.113.8")

    await waiting[0].connect({"token": TOKEN})
    await waiting[1].socket.close()
    await bystander.call("health")
    waiting += [await gateway.open(REMOTE) for _ in range(2)]
    with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
        await gateway.open(REMOTE)


async def test_a_page_cannot_use_up_the_sockets_of_local_tools(gateway):
    waiting = [await gateway.open(Origin=f"https://{n}.example") for n in range(32)]
    with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
        await gateway.open(Origin="https://one-more.example")
    assert await gateway.attempt({"token": TOKEN}) is None
    assert not any(client.socket.closed for client in waiting)


async def test_the_oldest_silent_socket_makes_room_and_sessions_stay(gateway, monkeypatch):
    monkeypatch.setattr(bounds, "MAX_STRANGERS", 2)
    session = await gateway.login()
    async with raw_socket(gateway) as (oldest, _), raw_socket(gateway) as (newer, _):
        assert await gateway.attempt({"token": TOKEN}) is None
        assert (await oldest.read(), newer.at_eof()) == (b"", False)
    assert (await session.call("health"))["ok"]


async def test_a_socket_that_does_not_authenticate_in_time_is_closed(gateway, monkeypatch):
    monkeypatch.setattr(bounds, "HANDSHAKE_SECONDS", 0.5)
    session, body = await gateway.login(), json.dumps(FACTS).encode()
    check = POST + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
    async with raw_socket(gateway, check) as (answers, hook), raw_socket(gateway, b"GET / HT") as (slow, _):
        await answers.readuntil(b"}")
        silent = await gateway.open()
        assert await silent.closing() == (1000, "handshake timeout")
        assert await slow.read() == b""
        hook.write(check)
        assert (await answers.readuntil(b"}")).startswith(b"HTTP/1.1 200")
    assert (await session.call("health"))["ok"]


async def test_a_body_that_does_not_arrive_in_time_is_refused(gateway, monkeypatch):
    monkeypatch.setattr(listener, "BODY_SECONDS", 0.05)
    async with raw_socket(gateway, POST + b"Content-Length: 10\r\n\r\n{") as (reader, _):
        assert (await reader.readuntil(b"request body timeout")).startswith(b"HTTP/1.1 408")


async def test_a_client_that_does_not_read_is_dropped(gateway, caplog):
    client = await gateway.login()
    for _ in range(18):
        gateway.server.broadcast("news", {"text": "x" * 2**20})
    await client.closing()
    assert len(client.events) < 18 and "does not read what it is sent" in caplog.text
    assert await gateway.attempt({"token": TOKEN}) is None


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"GET http://xn--/nothing HTTP/1.1\r\nHost: localhost\r\n\r\n", b"404"),
        (b"\x16\x03\x01\x02\x00\x01\r\n\r\n", b"400"),
        (POST + b"Content-Encoding: gzip\r\nContent-Length: 3\r\n\r\nabc", b"400"),
        (POST + b"X-Long: " + b"a" * 8200 + b"\r\n\r\n", b"400"),
        (UPGRADE.replace(b"AAAA", b"\xff", 1) + b"\r\n", b"400"),
    ],
    ids=["bad host", "TLS", "not gzip", "long header", "bad key"],
)
async def test_odd_http_is_answered(gateway, data, status):
    async with raw_socket(gateway, data) as (reader, _):
        assert (await reader.readline()).split()[1] == status


texts = st.text(st.characters(), max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)


def damaged(sound, *more_keys):
    """The object with some keys changed or added."""
    changes = st.dictionaries(st.sampled_from([*sound, *more_keys]) | texts, values, min_size=1, max_size=2)
    return changes.map(lambda changed: {**sound, **changed})


def spliced(sound):
    places = st.integers(0, len(sound))
    return st.builds(
        lambda at, cut, junk: sound[:at] + junk + sound[at + cut :],
        places,
        st.integers(0, 8),
        st.binary(max_size=8),
    )


connects = damaged(connect_params({}), "role", "scopes") | damaged(
    {"token": "x"}, "password", "deviceToken"
).map(connect_params)
junk_frames = (
    (values | damaged(request_frame("health"))).map(json.dumps)
    | st.text(max_size=20)
    | st.binary(max_size=20)
)
fuzz = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def survives(tmp_path, caplog):
    """Runs `scenario(gateway)` against one gateway for all of a test's examples."""
    with asyncio.Runner() as runner:
        stack = contextlib.AsyncExitStack()
        gateway = runner.run(stack.enter_async_context(running_gateway(tmp_path)))

        def survives(scenario):
            caplog.clear()
            gateway.clock.advance(300)
            runner.run(scenario(gateway))
            assert not faults(caplog.records)

        yield survives
        runner.run(stack.aclose())


async def send(client, frame):
    await (client.socket.send_str(frame) if isinstance(frame, str) else client.socket.send_bytes(frame))
    return await client.response()


@fuzz
@given(junk_frames | connects.map(lambda params: json.dumps(request_frame("connect", params))))
def test_a_malformed_first_frame_gets_an_error_and_a_close(survives, frame):
    async def scenario(gateway):
        client = await gateway.open()
        error = (await send(client, frame))["error"]
        assert error["code"] == "INVALID_REQUEST" and error["message"]
        assert (await client.closing())[0] in (1002, 1008)

    survives(scenario)


@fuzz
@given(
    junk_frames
    | st.builds(
        request_frame,
        st.sampled_from(
            ["config.get", "config.patch", "config.apply", "plugins.setEnabled", "guard.release"]
        ),
        values | damaged({"raw": "{}"}, "baseHash") | damaged({}, "pluginId", "enabled", "channel"),
    ).map(json.dumps)
)
def test_a_malformed_call_gets_an_answer_and_the_session_goes_on(survives, frame):
    async def scenario(gateway):
        client = await gateway.login()
        answer = await send(client, frame)
        assert answer["ok"] or (answer["error"]["code"] == "INVALID_REQUEST" and answer["error"]["message"])
        assert (await client.call("health"))["ok"]
        await client.socket.close()

    survives(scenario)


@fuzz
@given(
    st.sampled_from(["check", "message"]),
    (values | damaged(FACTS, "id", "text", "thread", "timestamp", "observe")).map(json.dumps)
    | spliced(json.dumps(FACTS).encode()),
)
def test_a_malformed_hook_body_gets_a_verdict_or_a_400(survives, name, body):
    async def scenario(gateway):
        response = await gateway.request("POST", f"/hooks/{name}", HOOK_TOKEN, data=body)
        answer = await response.json()
        assert response.status == 200 or (response.status == 400 and answer["error"])
        assert answer.get("reason") != "guard_fault"

    survives(scenario)


@settings(fuzz, max_examples=400)
@given(
    spliced(POST + b"X-Forwarded-For: 203.0.113.7\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n")
    | spliced(
        POST.replace(b"/hooks/check", b"http://[::1]:80/hooks/check?a=%41") + b"Content-Length: 2\r\n\r\n{}"
    )
    | spliced(UPGRADE + b"Origin: http://localhost:80\r\n\r\n\x81\x82\x00\x00\x00\x00{}")
)
def test_malformed_http_is_never_a_fault(survives, data):
    async def scenario(gateway):
        async with raw_socket(gateway, data) as (reader, writer):
            # The server drops a socket at its end of file, so it first gets the time to answer.
            assert (await gateway.hook(sender_is_bot=False))["allowed"]
            writer.write_eof()
            with contextlib.suppress(ConnectionError):
                assert (await reader.read())[9:10] != b"5"

    survives(scenario)
