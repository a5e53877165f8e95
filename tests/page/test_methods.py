import asyncio
import json
import threading

import pytest

from loopfuse import Facts, Guard
from loopfuse.gateway.page import board, page_url, timeline
from loopfuse.gateway.redaction import REDACTED
from tests.page.support import VIEWER, WINDOW, crowd, flood, small_gateway, stopped, take_turns
from tests.support.gateway import FACTS, HOOK_TOKEN, TOKEN
from tests.support.stores import redis_server

_SELECTION = ("channel", "account", "conversation", "thread", "bots", "reason")


async def view(client, **params):
    """The first one that holds a survey."""
    while (payload := (await client.call("page.view", params))["payload"])["guard"] is None:
        await asyncio.sleep(0.05)
    return payload


async def states(client):
    return [stop["state"] for stop in (await view(client))["guard"]["stops"]]


async def release(client, stop):
    return (await client.call("page.release", {key: stop[key] for key in _SELECTION}))["payload"]["released"]


def count_surveys(gateway, then=lambda: None):
    surveys, status = [], gateway.service.guard.status

    def counted(**options):
        surveys.append(status(**options))
        then()
        return surveys[-1]

    gateway.service.guard.status = counted
    return surveys


@pytest.fixture(params=["memory", "redis"])
def store(request):
    if request.param == "memory":
        yield {}
    else:
        with redis_server() as server:
            yield {"store": {"url": server.url}}


async def test_the_files_are_public_and_nothing_beside_them_is(tmp_path):
    async with small_gateway(tmp_path) as gateway:
        for path, kind in (("/", "text/html"), ("/page/main.js", "text/javascript")):
            response = await gateway.request("GET", path)
            assert (response.status, response.content_type) == (200, kind)
            policy = response.headers["Content-Security-Policy"]
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
            assert "unsafe" not in policy and "http" not in policy
        for path in ("/page/", "/page/files.py", "/page/%2e%2e/files.py"):
            assert (await gateway.request("GET", path)).status == 404
        assert not (await (await gateway.open()).call("page.view"))["ok"]


@pytest.mark.parametrize(
    ("host", "url"),
    [("10.0.0.7", "http://10.0.0.7:80/"), ("0.0.0.0", "http://localhost:80/"), ("::1", "http://[::1]:80/")],
)
def test_the_address_is_one_that_a_browser_can_open(host, url):
    assert page_url(host, 80) == url


async def test_each_release_lifts_one_stop_among_those_that_look_alike(tmp_path, store):
    async with small_gateway(tmp_path, **store) as gateway:
        await take_turns(gateway)
        await take_turns(gateway, thread="side")
        await take_turns(gateway, receiver="our-other-bot")
        await flood(gateway, thread="fast")
        await flood(gateway, thread="fast", receiver="our-other-bot")
        left = stopped(gateway)
        assert len(left) == 5
        client = await gateway.login()
        for stop in reversed((await view(client))["guard"]["stops"]):
            assert await release(client, stop)
            left.remove((stop["reason"], stop["thread"], *stop["bots"]))
            assert stopped(gateway) == left
        assert not left
        assert not await release(client, stop)
        assert await states(client) == ["released"] * 5


async def test_a_stop_made_by_another_process_is_listed_and_released(tmp_path):
    with redis_server() as server:
        store = {"store": {"url": server.url}}
        async with small_gateway(tmp_path, **store) as gateway:
            other = Guard(store, clock=gateway.clock)
            while await other.acheck(Facts(**FACTS)):
                pass
            client, surveys = await gateway.login(), count_surveys(gateway)
            [stop] = (await view(client))["guard"]["stops"]
            assert (stop["atMs"], stop["receiver"]) == (None, None)
            assert await release(client, stop)
            assert await other.acheck(Facts(**FACTS))
            gateway.clock.advance(board.SHARED_PAUSE_SECONDS - 1)
            assert await states(client) == ["released"]
            assert len(surveys) == 1
            other.close()


async def test_a_trip_shows_at_once_and_then_how_it_ended(tmp_path):
    async with small_gateway(tmp_path) as gateway:
        client = await gateway.login()
        await take_turns(gateway)
        assert await states(client) == ["stopped"]
        surveys = count_surveys(gateway)
        await asyncio.to_thread(crowd, gateway, 1, WINDOW + 1)
        assert (await states(client), surveys) == (["stopped", "stopped"], [])
        await gateway.hook(sender="maya", sender_is_bot=False)
        gateway.clock.advance(2)
        assert await states(client) == ["stopped", "ended"]
        gateway.clock.advance(58)
        crowd(gateway, 1, WINDOW + 1)
        assert await states(client) == ["stopped", "ended", "ended"]


async def test_the_records_are_read_only_for_a_page_and_once_for_all_of_them(tmp_path):
    async with small_gateway(tmp_path) as gateway:
        surveys = count_surveys(gateway, then=lambda: gateway.clock.advance(1))
        clients = [await gateway.login() for _ in range(3)]
        await flood(gateway)
        assert surveys == []
        for seconds, expected in ((0, 1), (board.PAUSE_FACTOR - 1, 1), (1, 2)):
            gateway.clock.advance(seconds)
            await asyncio.gather(*map(view, clients))
            assert len(surveys) == expected
        assert [client.events for client in clients] == [[]] * 3


async def test_a_slow_survey_holds_up_no_view_and_undoes_no_release(tmp_path):
    async with small_gateway(tmp_path) as gateway:
        await flood(gateway)
        client, go_on = await gateway.login(), threading.Event()
        [stop] = (await view(client))["guard"]["stops"]
        count_surveys(gateway, then=lambda: go_on.wait(20))
        gateway.clock.advance(2)
        stale = await view(client)
        assert stale["nowMs"] - stale["guard"]["atMs"] == 2000
        assert await release(client, stop)
        go_on.set()
        while (await view(client))["guard"]["atMs"] != stale["nowMs"]:
            await asyncio.sleep(0.01)
        assert await states(client) == ["released"]


async def test_a_busy_room_takes_two_lines_and_no_text_is_kept(tmp_path):
    async with small_gateway(tmp_path) as gateway:
        await gateway.hook(sender="maya", sender_is_bot=False, text="my password is hunter2")
        gateway.clock.advance(5)
        crowd(gateway, 1, 10_000)
        seen = await view(await gateway.login())
        lines = [(line["sender"], line["reason"], line["count"]) for line in seen["lines"]]
        assert lines == [("A", "pair_window", 9996), ("A", "within_limits", 4), ("maya", "person", 1)]
        assert seen["bars"][-3:] == [[0, 0, 0], [1, 0, 0], [4, 9996, 0]]
        assert "hunter2" not in json.dumps(seen)


async def test_what_is_kept_and_sent_is_bounded_and_the_filter_reaches_past_it(tmp_path):
    async with small_gateway(tmp_path) as gateway:
        await flood(gateway, conversation="Early")
        crowd(gateway, timeline.KEPT_LINES, 1)
        client = await gateway.login()
        assert (await view(client, filter="early"))["lines"] == []
        assert len((await view(client, filter="early", suppressedOnly=True))["lines"]) == 1
        crowd(gateway, 2 * board.KEPT_TRIPS, WINDOW)
        gateway.clock.advance(2)
        while (guard := (await view(client, most=100))["guard"])["stoppedCount"] != 2 * board.KEPT_TRIPS + 1:
            await asyncio.sleep(0.05)
        assert len(guard["stops"]) == len(guard["conversations"]) == 100
        [early] = (await view(client, filter="CHAT early"))["guard"]["stops"]
        assert (early["state"], early["atMs"]) == ("stopped", None)
        assert "most" in (await client.call("page.view", {"most": 101}))["error"]["message"]


async def test_a_reader_may_look_but_not_release(tmp_path):
    async with small_gateway(tmp_path) as gateway:
        await flood(gateway)
        viewer = await gateway.login({"deviceToken": VIEWER})
        [stop] = (await view(viewer))["guard"]["stops"]
        refused = await viewer.call("page.release", {key: stop[key] for key in _SELECTION})
        assert refused["error"]["code"] == "FORBIDDEN"
        assert stopped(gateway)


async def explain(client, **place):
    payload = (await client.call("config.explain", place))["payload"]
    return payload, {row["key"].rpartition(".")[2]: row for row in payload["settings"]}


async def test_explain_finds_a_rooms_guild_from_its_messages(tmp_path):
    discord = {"enabled": False, "guilds": {"7": {"botLoopProtection": {"cooldownSeconds": 5}}}}
    async with small_gateway(tmp_path, channels={"discord": discord}) as gateway:
        client, place = await gateway.login(), {"channel": "discord", "conversation": "123"}
        assert (await explain(client, **place))[1]["cooldownSeconds"]["level"] == "built-in"
        await gateway.hook(**place, parent="7")
        payload, rows = await explain(client, **place)
        assert (payload["parent"], rows["cooldownSeconds"]["value"]) == ("7", 5)
        assert (rows["cooldownSeconds"]["level"], rows["maxBotTurns"]["level"]) == ("guild", "defaults")
        assert (await explain(client, **place, parent="8"))[1]["cooldownSeconds"]["level"] == "built-in"


async def test_explain_shows_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "a-private-id")
    monkeypatch.setenv("TURNS", "9")
    chat = {
        "token": "the-bot-token",
        "responder": {"url": "http://127.0.0.1:9/a-url-key", "headers": {"Authorization": "a-header-key"}},
        "allowFrom": ["${PRIVATE}", "zoë"],
        "bots": [f"bot-{number}" for number in range(250)],
        "botLoopProtection": {"maxBotTurns": "${TURNS}"},
    }
    async with small_gateway(tmp_path, channels={"chat": chat}) as gateway:
        payload, rows = await explain(await gateway.login({"deviceToken": VIEWER}), channel="chat")
        for secret in ("a-private-id", "the-bot-token", "a-url-key", "a-header-key", TOKEN, HOOK_TOKEN):
            assert secret not in json.dumps(payload)
        assert sorted(rows["allowFrom"]["value"]) == [REDACTED, "zoë"]
        assert (rows["responder"]["value"], rows["maxBotTurns"]["value"]) == ({"url": REDACTED}, 9)
        assert (len(rows["bots"]["value"]), rows["bots"]["leftOut"]) == (200, 50)


async def test_an_uptime_check_may_ask_for_the_pages_head(tmp_path):
    async with small_gateway(tmp_path) as gateway:
        response = await gateway.request("HEAD", "/")
        assert (response.status, await response.read()) == (200, b"")
        assert (await gateway.request("HEAD", "/metrics")).status == 401
