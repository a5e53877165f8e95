"""The webhook, write, session and restart limiters, and the set of them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopfuse.core.limits import (
    Limiters,
    Lockout,
    RestartLimiter,
    RestartPlan,
    Scope,
    SessionLimiter,
    WebhookLimiter,
    WriteLimiter,
    is_write,
)
from tests.limits.support import offer
from tests.support.messages import Clock

MALLORY, ALICE = "203.0.113.9", "198.51.100.7"


def passes(spend, times):
    return sum(spend() is None for _ in range(times))


def guess(webhook, client):
    return webhook.check(client) or webhook.fail(client)


@pytest.mark.parametrize("client", [MALLORY, "127.0.0.1"])
def test_the_21st_wrong_hook_token_gets_429_for_a_minute(clock, client):
    webhook = WebhookLimiter(clock=clock)
    assert passes(lambda: guess(webhook, client), 25) == 20
    assert webhook.check(client).wire == {
        "status": 429,
        "headers": {"Retry-After": "60"},
        "text": "Too Many Requests",
    }
    assert webhook.check(ALICE) is None
    clock.advance(59.75)
    webhook.succeed(client)
    assert webhook.check(client).wire["headers"] == {"Retry-After": "1"}
    clock.advance(0.25)
    assert passes(lambda: guess(webhook, client), 25) == 20


def test_a_right_hook_token_or_a_minute_clears_the_count(clock):
    webhook = WebhookLimiter(clock=clock)
    assert passes(lambda: guess(webhook, ALICE), 19) == 19
    webhook.succeed(ALICE)
    assert passes(lambda: guess(webhook, ALICE), 19) == 19
    clock.advance(60)
    assert passes(lambda: guess(webhook, ALICE), 25) == 20


def test_hooks_do_not_even_read_the_clock_while_nobody_has_failed():
    webhook = WebhookLimiter(clock=lambda: pytest.fail("the clock was read"))
    webhook.succeed(ALICE)
    assert webhook.check(ALICE) is None


def test_the_31st_write_waits_for_the_window_that_the_first_opened(clock):
    writes = WriteLimiter(clock=clock)

    def spend():
        return writes.spend("config.patch", None, "127.0.0.1")

    assert spend() is None
    clock.advance(25.5)
    assert passes(spend, 40) == 29
    assert spend().wire == {
        "code": "UNAVAILABLE",
        "message": "rate limit exceeded for config.patch; retry after 35s",
        "retryable": True,
        "retryAfterMs": 34_500,
        "details": {"method": "config.patch", "limit": "30 per 60s"},
    }
    clock.advance(34.375)
    assert spend().retry_after_ms == 125
    clock.advance(0.125)
    assert passes(spend, 40) == 30


def test_each_method_device_and_address_has_its_own_write_budget(clock):
    writes = WriteLimiter(clock=clock)
    keys = [
        ("config.patch", None, ALICE),
        ("config.apply", None, ALICE),
        ("config.patch", "laptop", ALICE),
        ("config.patch", None, MALLORY),
    ]
    assert [passes(lambda key=key: writes.spend(*key), 40) for key in keys] == [30] * 4


def test_which_names_are_writes():
    writes = (
        "config.apply config.patch plugins.install plugins.setEnabled plugins.uninstall update.run "
        "worktrees.create worktrees.gc gateway.restart.request"
    )
    assert all(map(is_write, writes.split()))
    assert not any(map(is_write, ["health", "config.get", "plugins.list", "guard.status", "worktrees"]))


def test_the_121st_session_waits_for_the_window_that_the_first_opened(clock):
    sessions = SessionLimiter(clock=clock)
    assert sessions.spend("loadSession") is None
    clock.advance(2.5)
    assert passes(lambda: sessions.spend("newSession"), 130) == 119
    refusal = sessions.spend("resumeSession")
    assert refusal.message == "ACP session creation rate limit exceeded for resumeSession; retry after 8s."
    assert refusal.retry_after_ms == 7_500
    assert SessionLimiter(clock=clock).spend("newSession") is None
    clock.advance(7.5)
    assert passes(lambda: sessions.spend("newSession"), 130) == 120


def test_restarts_are_merged_and_wait_out_the_cooldown(clock):
    restart = RestartLimiter(clock=clock)
    assert [restart.request(), restart.request()] == [
        RestartPlan("scheduled", 0),
        RestartPlan("coalesced", 0),
    ]
    clock.advance(5)
    restart.begin()
    clock.advance(10)
    assert restart.request() == RestartPlan("scheduled", 20_000)
    clock.advance(19.5)
    plan = restart.request()
    assert (plan.coalesced, plan.delay_seconds) == (True, 0.5)
    clock.advance(0.5)
    restart.begin()
    clock.advance(30)
    assert restart.request() == RestartPlan("scheduled", 0)


def test_a_cancelled_restart_absorbs_no_request_and_keeps_the_cooldown(clock):
    restart = RestartLimiter(clock=clock)
    restart.begin()
    restart.request()
    clock.advance(10)
    restart.cancel()
    assert restart.request() == RestartPlan("scheduled", 20_000)


@given(st.lists(st.integers(0, 40), max_size=40))
def test_every_request_gets_a_restart_within_30_s_and_cycles_are_30_s_apart(pauses):
    clock, due, cycles = Clock(), None, []
    restart = RestartLimiter(clock=clock)
    for pause in pauses:
        asked = clock.now + pause
        if due is not None and due <= asked:
            assert not cycles or due - cycles[-1] >= 30
            cycles.append(due)
            clock.now, due = due, None
            restart.begin()
        clock.now = asked
        plan = restart.request()
        assert plan.coalesced == (due is not None)
        assert due in (None, asked + plan.delay_seconds)
        assert 0 <= plan.delay_seconds <= 30
        due = asked + plan.delay_seconds


@pytest.mark.parametrize(
    ("spellings", "key"),
    [((MALLORY, f"::ffff:{MALLORY}"), MALLORY), (("2001:db8::1", "2001:DB8:0:0:ffff::2"), "2001:db8::/64")],
)
def test_every_limiter_gives_one_client_one_budget_and_reports_it(clock, spellings, key):
    limiters = Limiters(clock=clock)
    for client in spellings * 16:
        offer(limiters.auth, client, Scope.DEVICE_TOKEN, False)
        guess(limiters.webhook, client)
        limiters.writes.spend("config.patch", "laptop", client)
    clock.advance(10)
    assert limiters.lockouts() == [
        Lockout("auth", "device-token", key, 290),
        Lockout("webhook", "hook-auth", key, 50),
        Lockout("writes", "config.patch", f"laptop|{key}", 50),
    ]
    assert limiters.refusals == {"auth": 22, "browser-origin": 0, "webhook": 12, "writes": 2}
    used = {table: size for table, size in limiters.sizes().items() if size}
    assert used == {"auth/device-token": 1, "webhook": 1, "writes": 1}
    clock.advance(290)
    assert limiters.lockouts() == []
