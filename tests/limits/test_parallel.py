import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopfuse.core.limits import AuthLimiter, RestartLimiter, Scope, SessionLimiter, WriteLimiter

SCOPE = Scope.BOOTSTRAP_TOKEN
MALLORY, ALICE = "203.0.113.9", "198.51.100.7"


@pytest.fixture
def auth(clock):
    return AuthLimiter(clock=clock)


class Verifier:
    """Yields in the middle, so that other guesses get their chance to slip past."""

    def __init__(self, right=False):
        self.right, self.calls = right, []

    def in_thread(self):
        self.calls.append(1)
        time.sleep(0.001)
        return self.right

    async def in_task(self):
        self.calls.append(1)
        await asyncio.sleep(0)
        return self.right


def in_threads(call, count=200):
    together = threading.Barrier(count)

    def run(number):
        together.wait()
        return call(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def test_of_200_wrong_guesses_in_threads_10_are_compared(auth):
    verify = Verifier()
    attempts = in_threads(lambda number: auth.attempt(f"2001:db8::{number}", SCOPE, verify.in_thread))
    assert len(verify.calls) == 10
    assert [attempt.refusal.retry_after_ms for attempt in attempts if attempt.refusal] == [300_000] * 190


@pytest.mark.parametrize(("client", "origin"), [(MALLORY, None), ("127.0.0.1", "https://page.example")])
async def test_of_200_wrong_guesses_in_tasks_10_are_compared(auth, client, origin):
    verify = Verifier()
    attempts = await asyncio.gather(
        *(auth.aattempt(client, SCOPE, verify.in_task, origin) for _ in range(200))
    )
    assert len(verify.calls) == 10
    assert [attempt.refusal.retry_after_ms for attempt in attempts if attempt.refusal] == [300_000] * 190


def test_threads_and_event_loops_share_the_10(auth):
    verify = Verifier()

    def guess(number):
        if number % 2:
            return auth.attempt(MALLORY, SCOPE, verify.in_thread)
        return asyncio.run(auth.aattempt(MALLORY, SCOPE, verify.in_task))

    assert not any(in_threads(guess, 100))
    assert len(verify.calls) == 10


async def test_200_right_credentials_at_once_all_pass(auth):
    verify = Verifier(right=True)
    assert all(await asyncio.gather(*(auth.aattempt(ALICE, SCOPE, verify.in_task) for _ in range(200))))
    assert all(in_threads(lambda _: auth.attempt(ALICE, SCOPE, verify.in_thread)))
    assert await auth.aattempt("127.0.0.1", SCOPE, verify.in_task)


async def test_a_slow_check_holds_up_nobody_else_and_counts_if_abandoned(auth):
    auth.configure(max_attempts=1)
    slow, queued = (asyncio.create_task(auth.aattempt(MALLORY, SCOPE, asyncio.Future)) for _ in range(2))
    await asyncio.sleep(0)
    assert await auth.aattempt(ALICE, SCOPE, Verifier(right=True).in_task)
    # Waiting here would hang the loop, and comparing would be one guess too many.
    assert auth.attempt(MALLORY, SCOPE, lambda: True).refusal.retry_after_ms == 1000
    queued.cancel()
    await asyncio.wait([queued])
    assert auth.check(MALLORY, SCOPE) is None
    slow.cancel()
    await asyncio.wait([slow])
    assert auth.check(MALLORY, SCOPE).retry_after_ms == 300_000


def test_a_check_that_raises_or_gives_no_bool_has_failed(auth):
    auth.configure(max_attempts=2)
    with pytest.raises(ZeroDivisionError):
        auth.attempt(MALLORY, SCOPE, lambda: 1 / 0)
    unawaited = Verifier().in_task()
    with pytest.raises(TypeError, match="aattempt"):
        auth.attempt(MALLORY, SCOPE, lambda: unawaited)
    unawaited.close()
    assert auth.check(MALLORY, SCOPE)


def test_the_other_limiters_count_exactly_across_threads():
    def yielding_clock():
        time.sleep(0)
        return 0.0

    writes, sessions, restart = (
        kind(clock=yielding_clock) for kind in (WriteLimiter, SessionLimiter, RestartLimiter)
    )
    assert in_threads(lambda _: writes.spend("config.patch", None, ALICE)).count(None) == 30
    assert in_threads(lambda _: sessions.spend("newSession")).count(None) == 120
    assert in_threads(lambda _: restart.request().status).count("scheduled") == 1
