import asyncio
import sys
import threading

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from loopfuse import Dispatcher, Reply, load_config
from loopfuse.core.responders import ResponderError
from tests.support.dispatching import OPEN, Bench
from tests.support.messages import person


def raises(facts):
    raise ValueError(facts.text)


def exits(facts):
    sys.exit(facts.text)


async def cancels_itself(facts):
    raise asyncio.CancelledError


async def fails_in_a_task_group(facts):
    async def child():
        raise ValueError(facts.text)

    async with asyncio.TaskGroup() as group:
        group.create_task(child())


def returns_a_dict(facts):
    return {"text": facts.text}


async def hangs(facts):
    await asyncio.Event().wait()


def blocks(facts):
    threading.Event().wait(5)


def configured(responder):
    """A bench whose room "room" has this responder, and whose other rooms have one that works."""
    bench = Bench()
    config = {"channels": {"chat": {**OPEN, "groups": {"room": {"responder": responder}}}}}
    bench.dispatcher = Dispatcher(config, responder=lambda facts: "fallback")
    return bench


@pytest.mark.parametrize(
    ("failing", "logged"),
    [
        (raises, "ValueError"),
        (exits, "SystemExit"),
        (cancels_itself, "CancelledError"),
        (fails_in_a_task_group, "ExceptionGroup"),
        (returns_a_dict, "returned dict"),
        (hangs, "timeoutSeconds"),
        (blocks, "timeoutSeconds"),
    ],
)
async def test_a_failing_responder_is_logged_and_posts_nothing(failing, logged, caplog):
    timeout = 0.01 if logged == "timeoutSeconds" else 30
    bench = configured({"callable": f"{__name__}:{failing.__name__}", "timeoutSeconds": timeout})
    await bench.deliver(person(text="confidential"), person(), person(id="ok", conversation="other"))
    assert bench.answered == ["ok"]
    assert sum(logged in line for line in caplog.messages) == 2
    assert "confidential" not in caplog.text


@pytest.mark.parametrize("silence", [None, "", " \n", Reply("")])
async def test_silence_posts_nothing(silence):
    bench = Bench(lambda facts: silence)
    await bench.deliver(person())
    assert bench.sent == []


async def test_a_sync_responder_runs_off_the_event_loop():
    bench = Bench(lambda facts: str(threading.get_ident()))
    await bench.deliver(person())
    assert bench.sent[0][1].text != str(threading.get_ident())


async def test_a_module_beside_the_config_is_found_and_a_wrong_name_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "beside_the_config.py").write_text("async def answer(facts): return 'found'")
    path, bench = tmp_path / "loopfuse.json5", Bench()
    template = "{channels: {local: {requireMention: false, responder: {callable: 'beside_the_config:%s'}}}}"
    path.write_text(template % "answer")
    bench.dispatcher = Dispatcher(load_config(path))
    await bench.deliver(person(channel="local"))
    assert bench.sent[0][1] == Reply("found")

    path.write_text(template % "anser")
    with pytest.raises(ResponderError, match="no attribute 'anser'"):
        Dispatcher(load_config(path)).load_responders()


@pytest.mark.parametrize(
    ("response", "replies", "logged"),
    [
        ({"text": '{"text": "hi", "mentions": ["ann"]}'}, [Reply("hi", ("ann",))], None),
        ({"status": 204}, [], None),
        ({"text": '{"text": null}'}, [], None),
        ({"status": 500, "text": "confidential"}, [], "status 500"),
        ({"status": 307, "headers": {"Location": "/"}}, [], "status 307"),
        ({"text": "confidential"}, [], "not JSON of the form"),
        ({"text": '{"reply": "confidential"}'}, [], "not JSON of the form"),
        ({"text": "[" * 100_000}, [], "not JSON of the form"),
        ({"text": " " * 2_000_000}, [], "over 1,048,576 bytes"),
    ],
)
async def test_an_http_responder(response, replies, logged, caplog):
    requests = []

    async def endpoint(request):
        requests.append((request.headers["Authorization"], await request.json()))
        return web.Response(**response)

    app = web.Application()
    app.router.add_post("/", endpoint)
    async with TestServer(app) as server:
        url = str(server.make_url("/?key=confidential"))
        bench = configured({"url": url, "headers": {"Authorization": "Bearer confidential"}})
        caplog.clear()
        await bench.deliver(person(text="hello"))
        await bench.dispatcher.close()
    ((authorization, body),) = requests
    assert (authorization, body["text"], body["sender_is_bot"]) == ("Bearer confidential", "hello", False)
    assert [reply for _, reply in bench.sent] == replies
    assert logged in caplog.text if logged else not caplog.text
    assert "confidential" not in caplog.text
