from types import SimpleNamespace

import pytest

from loopfuse.sdk import Latest, SendError, TemporarySendError, retry_send, retrying
from loopfuse.sdk.testing import ManualClock


@pytest.fixture
def clock(monkeypatch):
    async def sleep(seconds):
        clock.advance(seconds)

    clock = ManualClock(0)
    monkeypatch.setattr(retrying, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(retrying, "time", SimpleNamespace(monotonic=clock))
    return clock


def failing(*errors):
    left = list(errors)

    async def attempt():
        if left:
            raise left.pop(0)
        return "m1"

    return attempt


async def test_the_wait_that_a_platform_asks_for_is_kept_however_long(clock):
    assert await retry_send(failing(TemporarySendError("down"), TemporarySendError("429", 900))) == "m1"
    assert clock() == 900.25


async def test_a_refusal_is_not_tried_again(clock):
    with pytest.raises(SendError, match="no rights"):
        await retry_send(failing(SendError("no rights")))
    assert clock() == 0


@pytest.mark.parametrize(("options", "least", "most"), [({}, 300, 310), ({"within": 120}, 110, 120)])
async def test_it_gives_up_with_the_cause(clock, options, least, most):
    with pytest.raises(SendError, match="down"):
        await retry_send(failing(*[TemporarySendError("down")] * 100), **options)
    assert least <= clock() <= most


def test_latest_forgets_the_key_that_was_set_longest_ago():
    latest = Latest(2)
    for value, key in enumerate("abac"):
        latest[key] = value
    assert latest == {"a": 2, "c": 3}
