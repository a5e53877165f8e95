import pytest

from loopfuse import Guard
from tests.support.messages import Clock, protection
from tests.support.stores import redis_server


@pytest.fixture
def server():
    with redis_server() as server:
        yield server


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def process(server, clock, monkeypatch):
    """Makes guards that have nothing in common but the server, as those of two processes have."""
    monkeypatch.setattr("loopfuse.core.shared.outage.RETRY_SECONDS", 0.02)
    monkeypatch.setattr("loopfuse.core.shared.store.REVIEW_SECONDS", 0.05)
    guards = []

    def process(url=server.url, **limits):
        guards.append(Guard({**protection(**limits), "store": {"url": url}}, clock=clock))
        return guards[-1]

    yield process
    for guard in guards:
        guard.close()
