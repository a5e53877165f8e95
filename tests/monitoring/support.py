import asyncio
import os
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.gateway import gateway_config


def strict_config(limits=None, *, channels=None, **blocks):
    """A pair's second message trips the guard."""
    defaults = {"botLoopProtection": {"maxEventsPerWindow": 1, **(limits or {})}}
    return gateway_config(channels={"defaults": defaults, **(channels or {})}, **blocks)


async def trip(gateway, **fields):
    await gateway.hook(**fields)
    assert (await gateway.hook(**fields))["tripped"]


@dataclass
class Ran:
    status: int
    out: str
    err: str


async def shell(script, **environment):
    """Run it in bash, where `loopfuse` is this interpreter's."""
    process = await asyncio.create_subprocess_exec(
        *("bash", "-c", f'loopfuse() {{ "$PYTHON" -m loopfuse "$@"; }}\n{script}'),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | {"PYTHON": sys.executable, "COLUMNS": "80", "PYTHONUTF8": "1"} | environment,
    )
    out, err = await process.communicate()
    return Ran(process.returncode, out.decode(), err.decode())


@asynccontextmanager
async def http_server(handler, port=None):
    async with RawTestServer(handler, host="127.0.0.1", port=port) as server:
        yield f"http://127.0.0.1:{server.port}"


class Receiver:
    """Stands in for an incoming webhook. `answers` are given first, and then 204."""

    def __init__(self, *answers):
        self.answers, self.bodies, self.paths = list(answers), [], []
        self.may_answer = asyncio.Event()
        self.may_answer.set()

    async def handle(self, request):
        assert (request.method, request.content_type) == ("POST", "application/json")
        self.paths.append(request.path_qs)
        self.bodies.append(await request.json())
        await self.may_answer.wait()
        return self.answers.pop(0) if self.answers else web.Response(status=204)

    @property
    def rooms(self):
        return [trip["conversation"] for body in self.bodies for trip in body["trips"]]
