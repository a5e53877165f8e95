"""The shared listener, as accounts reach it through the supervisor."""

import asyncio
import io
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest

from loopfuse import Dispatcher
from loopfuse.core.config import Config
from loopfuse.sdk import Channel, HttpResponse, Settings, Transport
from loopfuse.sdk.discovery import Plugins
from loopfuse.sdk.listener import MAX_BODY_BYTES
from loopfuse.sdk.supervisor import Supervisor


class HookSettings(Settings):
    path: str


class Hook(Channel):
    settings = HookSettings

    def __init__(self):
        self.requests = []

    def transport(self, account):
        return HookTransport(account, self.requests)


class HookTransport(Transport):
    def __init__(self, account, requests):
        self._account, self._requests = account, requests

    async def run(self):
        async with self._account.listen(self._account.settings.path, self._take):
            self._account.connected(self._account.id)
            await asyncio.Future()

    async def _take(self, request):
        if request.body == b"confidential":
            raise ValueError(request.body)
        self._requests.append(request)
        return HttpResponse(202, self._account.id.encode(), "text/x-account")

    async def send(self, message):
        raise AssertionError("nothing is answered here")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def hook():
    return Hook()


@pytest.fixture
def listening(port, hook):
    @asynccontextmanager
    async def listening(**paths):
        plugins = Plugins({"hook": hook})
        accounts = {name: {"path": path} for name, path in paths.items()}
        written = {"gateway": {"port": port}, "channels": {"hook": {"accounts": accounts}}}
        async with Supervisor(Dispatcher(Config.from_mapping(written, plugins.shape)), plugins) as supervisor:
            async with asyncio.timeout(20):
                while any(health.state == "connecting" for health in supervisor.health()):
                    await asyncio.sleep(0.005)
            yield supervisor

    return listening


@pytest.fixture
def call(port):
    async def call(path, method="POST", **options):
        async with aiohttp.request(method, f"http://127.0.0.1:{port}{path}", **options) as response:
            return response.status, await response.text(), response.headers

    return call


async def test_accounts_share_one_port_which_is_freed_when_they_stop(listening, call, hook):
    async with listening(ann="/a", bob="b/"):
        status, text, headers = await call("/a?x=1", data=b"\xff{", headers={"X-Signature": "s"})
        assert (status, text, headers["Content-Type"]) == (202, "ann", "text/x-account")
        assert (await call("/b/"))[:2] == (202, "bob")
    assert (hook.requests[0].body, hook.requests[0].headers["x-signature"]) == (b"\xff{", "s")
    with pytest.raises(aiohttp.ClientConnectorError):
        await call("/a")


async def test_other_paths_and_methods_are_refused(listening, call, hook):
    async with listening(ann="/a"):
        assert [(await call(path))[0] for path in ("/", "/a/b", "/ab")] == [404] * 3
        status, _, headers = await call("/a", "GET")
    assert (status, headers["Allow"], hook.requests) == (405, "POST", [])


@pytest.mark.parametrize("chunked", [None, True])
async def test_a_body_past_the_limit_is_refused(listening, call, hook, chunked):
    async with listening(ann="/a"):
        sizes = (MAX_BODY_BYTES + 1, MAX_BODY_BYTES)
        statuses = [(await call("/a", data=io.BytesIO(bytes(size)), chunked=chunked))[0] for size in sizes]
    assert statuses == [413, 202]
    assert [len(request.body) for request in hook.requests] == [MAX_BODY_BYTES]


async def test_a_path_clash_stops_the_second_account_only(listening, call):
    async with listening(ann="/a", bob="a/") as supervisor:
        ann, bob = supervisor.health()
        assert (ann.state, bob.state) == ("connected", "failed")
        assert bob.problem == "hook/ann already listens at '/a'; set another path"
        assert (await call("/a"))[1] == "ann"


async def test_a_port_in_use_is_named_and_works_once_it_is_free(listening, call, port):
    with socket.create_server(("127.0.0.1", port)):
        async with listening(ann="/a", bob="/b") as supervisor:
            problems = {(health.state, health.problem) for health in supervisor.health()}
    why = f"cannot listen on 127.0.0.1:{port}: Address already in use; change gateway.port"
    assert problems == {("failed", why)}
    async with listening(ann="/a"):
        assert (await call("/a"))[0] == 202


async def test_a_handlers_fault_is_a_500_that_quotes_nothing(listening, call, caplog):
    async with listening(ann="/a"):
        status, text, _ = await call("/a", data=b"confidential")
        assert (status, (await call("/a"))[0]) == (500, 202)
    assert "hook/ann could not take a request: ValueError" in caplog.text
    assert "confidential" not in caplog.text + text
