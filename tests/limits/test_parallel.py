import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopfuse.core.limits import AuthLimiter, LockedOut, RestartLimiter, Scope, SessionLimiter, WriteLimiter
from tests.limits.support import offer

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


async def offer_in_task(auth, client, verify, origin=None):
    try:
        with auth.attempt(client, SCOPE, origin) as attempt:
            if await verify():
                attempt.succeed()
    except LockedOut as locked:
        return locked.refusal
    return None


def test_of_200_wrong_guesses_in_threads_10_are_compared(auth):
    verify = Verifier()
    refusals = in_threads(lambda number: offer(auth, f"2001:db8::{number}", SCOPE, verify.in_thread))
    assert (len(verify.calls), refusals.count(None)) == (10, 10)
    assert auth.check("2001:db8::", SCOPE).retry_after_ms == 300_000


@pytest.mark.parametrize(("client", "origin"), [(MALLORY, None), ("127.0.0.1", "https://page.example")])
async def test_of_200_wrong_guesses_in_tasks_10_are_compared(auth, client, origin):
    verify = Verifier()
    refusals = await asyncio.gather(
        *(offer_in_task(auth, client, verify.in_task, origin) for _ in range(200))
    )
    assert (len(verify.calls), refusals.count(None)) == (10, 10)
    assert auth.check(client, SCOPE, origin).retry_after_ms == 300_000


def test_threads_and_event_loops_share_the_10(auth):
    verify = Verifier()

    def guess(number):
        if number % 2:
            return offer(auth, MALLORY, SCOPE, verify.in_thread)
        return asyncio.run(offer_in_task(auth, MALLORY, verify.in_task))

    assert (in_threads(guess, 100).count(None), len(verify.calls)) == (10, 10)


async def test_right_credentials_that_overlap_are_put_off_for_a_second_and_never_locked(auth):
    verify = Verifier(right=True)
    refusals = await asyncio.gather(*(offer_in_task(auth, ALICE, verify.in_task) for _ in range(200)))
    assert [refusal and refusal.retry_after_ms for refusal in refusals] == [None] * 10 + [1000] * 190
    assert [await offer_in_task(auth, ALICE, verify.in_task) for _ in range(200)] == [None] * 200


async def test_a_slow_check_holds_up_nobody_else_and_counts_if_abandoned(auth):
    auth.configure(max_attempts=1)
    slow = asyncio.create_task(offer_in_task(auth, MALLORY, asyncio.Future))
    await asyncio.sleep(0)
    assert offer(auth, ALICE, SCOPE, True) is None
    assert offer(auth, MALLORY, SCOPE, True).retry_after_ms == 1000
    slow.cancel()
    await asyncio.wait([slow])
    assert auth.check(MALLORY, SCOPE).retry_after_ms == 300_000


def test_a_check_that_raises_has_failed_and_one_that_is_withdrawn_has_not(auth):
    auth.configure(max_attempts=1)
    with auth.attempt(MALLORY, SCOPE) as attempt:
        attempt.withdraw()
    with pytest.raises(ZeroDivisionError):
        offer(auth, MALLORY, SCOPE, lambda: 1 / 0)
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
