"""`gateway.alertUrl`, against a local stand-in for the webhook."""

import asyncio
import json
import logging
import re
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from loopfuse import Facts, load_config
from loopfuse.core.config import ConfigError
from loopfuse.gateway.service import Service
from tests.monitoring.support import Receiver, http_server, strict_config, trip
from tests.service.support import REDACTED, Refused, connect, until
from tests.support.gateway import FACTS, TOKEN, running_gateway

SECRET_PATH = "/services/T0/hush-hush?wait=true"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch, caplog):
    monkeypatch.setattr("loopfuse.gateway.alerts.PAUSE_SECONDS", 0.01)
    monkeypatch.setattr("loopfuse.sdk.retrying.PAUSES", (0.01, 0.01))
    caplog.set_level(logging.WARNING, "aiohttp.access")  # the stand-in's own log
    caplog.set_level(logging.INFO)
    yield
    assert not [record for record in caplog.get_records("call") if "hush" in record.getMessage()]


@pytest.fixture
def alerting(tmp_path):
    @asynccontextmanager
    async def start(receiver, limits=None):
        async with (
            http_server(receiver.handle) as url,
            running_gateway(
                tmp_path, strict_config(limits, gateway={"alertUrl": url + SECRET_PATH})
            ) as gateway,
        ):
            gateway.counts = gateway.service.alerts.counts
            yield gateway

    return start


def storm(gateway, rooms):
    for room in rooms:
        for _ in range(2):
            gateway.service.guard.check(Facts(**FACTS | {"conversation": str(room)}))


async def test_a_trip_is_posted_once_for_slack_discord_and_programs(alerting):
    async with alerting(receiver := Receiver()) as gateway:
        await trip(gateway, text="private words", thread="t1")
        await gateway.hook()
        await until(lambda: gateway.counts["sent"])
    [body] = receiver.bodies
    assert receiver.paths == [SECRET_PATH]
    assert body["text"] == body["content"]
    assert body["text"].startswith(
        "loopfuse stopped `A` and `us` in `room`, thread `t1` on `chat/default` for 60 s."
    )
    place = {name: value for name, value in FACTS.items() if name != "sender_is_bot"} | {"thread": "t1"}
    assert body["trips"] == [
        place | {"reason": "pair_window", "at": gateway.clock(), "retry_after": 60, "dry_run": False}
    ]
    assert "channel" not in body
    assert "private" not in json.dumps(body)


async def test_a_dry_run_says_so(alerting):
    async with alerting(receiver := Receiver(), {"dryRun": True}) as gateway:
        await trip(gateway)
    assert "would have stopped" in receiver.bodies[0]["text"]


async def test_ids_neither_ping_nor_become_markup(alerting):
    name = "`@everyone <!channel> <@U1> [x](http://a.example) *b*\n# c\ud800\\"
    huge = dict.fromkeys(("channel", "account", "conversation", "thread", "receiver"), "😀" * 1024)
    async with alerting(receiver := Receiver()) as gateway:
        for _ in range(2):  # as a channel would, since the hooks refuse a blank conversation
            gateway.service.guard.check(Facts("chat", "default", "", name, "us", True))
        await until(lambda: receiver.bodies)
        for sender in "12345":
            await trip(gateway, sender=sender * 1024, **huge)
        await until(lambda: gateway.counts["sent"] == 6)
    body = receiver.bodies[0]
    assert re.sub("`[^`\n]+`", "ID", body["content"]).startswith("loopfuse stopped ID and ID in ID on ID for")
    assert set(body["text"]).isdisjoint("<>")
    assert body["allowed_mentions"] == {"parse": []}
    assert body["trips"][0]["sender"] == name
    assert max(len(body["content"].encode("utf-16-le")) // 2 for body in receiver.bodies) <= 2000


async def test_a_storm_from_another_thread_is_bounded_and_counted(alerting):
    async with alerting(receiver := Receiver()) as gateway:
        receiver.may_answer.clear()
        await asyncio.to_thread(storm, gateway, range(500))
        await until(lambda: receiver.bodies)
        assert (await gateway.hook(conversation="calm"))["allowed"]  # while the URL hangs
        receiver.may_answer.set()
        await until(lambda: gateway.counts["sent"] == 100)
    assert receiver.rooms == [str(number) for number in range(100)]
    assert sum(body["left_out"] for body in receiver.bodies) == gateway.counts["left_out"] == 400
    assert all(
        f"{b['left_out']} more trip(s) were left out" in b["text"] for b in receiver.bodies if b["left_out"]
    )
    assert len(receiver.bodies) <= 10
    assert max(len(body["content"]) for body in receiver.bodies) <= 2000


async def test_posts_are_spaced_and_a_stop_sends_what_waits(alerting, monkeypatch):
    monkeypatch.setattr("loopfuse.gateway.alerts.PAUSE_SECONDS", 600)
    async with alerting(receiver := Receiver()) as gateway:
        await trip(gateway)
        await until(lambda: gateway.counts["sent"])
        for number in range(30):
            await trip(gateway, conversation=str(number))
        assert len(receiver.bodies) == 1
    _, last = receiver.bodies
    assert len(last["trips"]) + last["left_out"] == 30


async def test_a_url_that_hangs_does_not_hold_up_a_stop(alerting, monkeypatch, caplog):
    monkeypatch.setattr("loopfuse.gateway.alerts.LAST_POST_SECONDS", 0.05)
    async with alerting(receiver := Receiver()) as gateway:
        receiver.may_answer.clear()
        await trip(gateway)
        await gateway.service.close()
        receiver.may_answer.set()
    assert "was not told of 1 trip(s) before the stop" in caplog.text


async def test_a_passing_failure_is_tried_again(alerting):
    busy = web.Response(status=429, headers={"Retry-After": "0.02"})
    async with alerting(receiver := Receiver(busy, web.Response(status=503))) as gateway:
        await trip(gateway)
        await until(lambda: gateway.counts["sent"])
    assert receiver.rooms == ["room"] * 3


@pytest.mark.parametrize("status", [404, 307])
async def test_a_refused_post_is_logged_and_counted_in_the_next(alerting, caplog, status):
    async with alerting(
        receiver := Receiver(web.Response(status=status, headers={"Location": "/x"}))
    ) as gateway:
        await trip(gateway, conversation="first")
        await until(lambda: gateway.counts["failed"])
        await trip(gateway, conversation="second")
    assert f"not told of 1 trip(s): it answered with status {status}" in caplog.text
    assert (receiver.rooms, receiver.bodies[1]["left_out"]) == (["first", "second"], 1)


async def test_a_dead_url_is_logged_without_its_address(tmp_path, caplog):
    async with http_server(Receiver().handle) as url:
        config = strict_config(gateway={"alertUrl": url + SECRET_PATH})
    async with running_gateway(tmp_path, config) as gateway:
        await trip(gateway)
        await until(lambda: gateway.service.alerts.counts["failed"])
    assert "it could not be reached" in caplog.text
    assert url not in caplog.text


async def test_it_follows_the_config_and_stays_secret(tmp_path, monkeypatch):
    receiver = Receiver()
    async with (
        http_server(receiver.handle) as url,
        running_gateway(tmp_path, strict_config()) as gateway,
        connect(gateway.service.address, token=TOKEN) as client,
    ):
        monkeypatch.setenv("ALERT_URL", f"{url}/hush2\n")
        monkeypatch.setenv("NO_URL", "hush")
        await trip(gateway, conversation="before")
        for number, written in enumerate((f"{url}/hush1", "${ALERT_URL}", REDACTED), 1):
            answer = await client.patch({"gateway": {"alertUrl": written}})
            assert answer["config"]["gateway"]["alertUrl"] == REDACTED
            assert "hush" not in json.dumps([answer, await client.call("config.get")])
            await trip(gateway, conversation=str(number))
            await until(lambda number=number: gateway.service.alerts.counts["sent"] == number)
        for wrong in ("ftp://hush", "${NO_URL}", "${UNSET}"):
            with pytest.raises(Refused, match=r"gateway\.alertUrl") as refusal:
                await client.patch({"gateway": {"alertUrl": wrong}})
            assert "hush" not in json.dumps(refusal.value.error)
        await client.patch({"gateway": {"alertUrl": None}})
        await trip(gateway, conversation="after")
    assert receiver.paths == ["/hush1", "/hush2", "/hush2"]


def test_only_the_gateway_needs_the_variable(tmp_path):
    (file := tmp_path / "bots.json5").write_text('{gateway: {alertUrl: "${ALERT_URL}"}}')
    assert load_config(file).gateway.alert_url is not None
    with pytest.raises(ConfigError, match=r"gateway\.alertUrl: the environment variable ALERT_URL is unset"):
        Service(file, port=0)


@pytest.mark.parametrize(
    ("written", "problem"),
    [('alertUrl: "hooks.example/hush"', "must be an http"), ('alertURL: "hush"', "did you mean alertUrl")],
)
def test_mistakes_are_named(tmp_path, written, problem):
    (file := tmp_path / "bots.json5").write_text(f"{{gateway: {{{written}}}}}")
    with pytest.raises(ConfigError, match=problem) as error:
        load_config(file)
    assert "hush" not in str(error.value)
