"""Runs a module's tests twice: with guards in memory, and with guards on a real redis-server."""

import itertools

import pytest
import redis

from benchmarks.redis_server import PROGRAM, RedisServer
from loopfuse import Guard
from tests.support.programs import skip_unless_ci

_DATABASES = 8
_turns = itertools.cycle(range(_DATABASES))
_server = None
_open = {}


def new_guard(config=None, **options):
    """A guard that starts with nothing, in the store that is under test."""
    if _server is None:
        return Guard(config, **options)
    url = f"{_server.url}/{next(_turns)}"
    if url in _open:
        _open[url].close()
    with redis.Redis.from_url(url) as client:
        client.flushdb()
    _open[url] = Guard({**(config or {}), "store": {"url": url}}, **options)
    return _open[url]


def redis_server(*options, **keys):
    if PROGRAM is None:
        skip_unless_ci("redis-server is not installed; on Debian run: sudo apt-get install redis-server")
    return RedisServer(*options, **keys)


@pytest.fixture(scope="module", params=["memory", "redis"])
def each_store(request):
    global _server
    if request.param == "memory":
        yield
        return
    with redis_server() as _server:
        yield
        while _open:
            _open.popitem()[1].close()
    _server = None
