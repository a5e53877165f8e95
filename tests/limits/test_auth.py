import logging
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopfuse.core.limits import AuthLimiter, Lockout, Scope, normalise_origin
from tests.limits.support import offer
from tests.support.messages import Clock

SECRET = Scope.SHARED_SECRET
MALLORY, ALICE, LOCAL = "203.0.113.9", "198.51.100.7", "127.0.0.1"
PAGE = "https://page.example"


@pytest.fixture
def auth(clock):
    return AuthLimiter(clock=clock)


def fail(auth, times, client=MALLORY, scope=SECRET, origin=None):
    for _ in range(times):
        auth.fail(client, scope, origin)


def test_the_tenth_failure_is_compared_and_the_eleventh_attempt_is_refused(auth):
    *compared, refusal = (offer(auth, MALLORY, SECRET, False) for _ in range(11))
    assert compared == [None] * 10
    assert refusal.wire == {
        "code": "INVALID_REQUEST",
        "message": "unauthorized: too many failed authentication attempts (retry later)",
        "retryable": True,
        "retryAfterMs": 300_000,
        "details": {
            "code": "AUTH_RATE_LIMITED",
            "authReason": "rate_limited",
            "recommendedNextStep": "wait_then_retry",
        },
    }
    assert (refusal.message, refusal.retry_after_seconds) == (refusal.wire["message"], 300)
    assert offer(auth, ALICE, SECRET, True) is None


@pytest.mark.parametrize(("age", "locked"), [(59.999, True), (60, False)])
def test_a_failure_leaves_the_window_at_exactly_its_end(auth, clock, age, locked):
    fail(auth, 1)
    clock.advance(age)
    fail(auth, 9)
    assert bool(auth.check(MALLORY, SECRET)) is locked


def test_a_lock_refuses_the_right_credential_is_never_extended_and_ends_with_a_full_budget(auth, clock):
    start = clock.now
    fail(auth, 10)
    clock.now = start + 299.999
    fail(auth, 50)
    auth.succeed(MALLORY, SECRET)
    refusal = offer(auth, MALLORY, SECRET, lambda: pytest.fail("compared while locked"))
    assert (refusal.retry_after_ms, refusal.retry_after_seconds) == (1, 1)
    clock.now = start + 300
    fail(auth, 9)
    assert auth.check(MALLORY, SECRET) is None
    fail(auth, 1)
    assert auth.check(MALLORY, SECRET).retry_after_ms == 300_000


@given(st.floats(0, 1e7))
def test_the_wait_is_exact_whatever_the_clock_reads(now):
    auth = AuthLimiter(max_attempts=1, clock=lambda: now)
    fail(auth, 1)
    assert auth.check(MALLORY, SECRET).retry_after_ms == 300_000


def test_checking_without_a_credential_costs_nothing(auth):
    assert not any(auth.check(MALLORY, SECRET) for _ in range(100))
    assert sum(auth.sizes().values()) == 0


@pytest.mark.parametrize("scope", Scope)
def test_each_scope_locks_alone(auth, scope):
    fail(auth, 10, scope=scope)
    assert [other for other in Scope if auth.check(MALLORY, other)] == [scope]


def test_a_success_clears_only_its_scope_and_client(auth):
    counted = [(MALLORY, SECRET), (MALLORY, Scope.DEVICE_TOKEN), (ALICE, SECRET)]
    for client, scope in counted:
        fail(auth, 9, client, scope)
    assert offer(auth, MALLORY, Scope.DEVICE_TOKEN, True) is None
    for client, scope in counted:
        fail(auth, 1, client, scope)
    assert [bool(auth.check(*pair)) for pair in counted] == [True, False, True]


@pytest.mark.parametrize("client", [LOCAL, "127.8.9.10", "::1", "::ffff:127.0.0.1"])
def test_loopback_is_exempt_until_that_is_switched_off(auth, client):
    fail(auth, 50, client)
    assert offer(auth, client, SECRET, True) is None
    assert offer(auth, client, SECRET, False) is None
    auth.configure(exempt_loopback=False)
    fail(auth, 10, client)
    assert auth.check(client, SECRET)
    auth.configure(exempt_loopback=True)
    assert (auth.check(client, SECRET), auth.lockouts()) == (None, [])


@pytest.mark.parametrize("setting", ["max_attempts", "window_ms", "lockout_ms"])
@pytest.mark.parametrize("value", [0, -1, 1.5, float("nan"), True, "10", pytest.param(10**400, id="huge")])
def test_a_setting_that_would_disable_protection_is_refused(auth, setting, value):
    for make in (AuthLimiter, auth.configure):
        with pytest.raises(ValueError, match=setting):
            make(**{setting: value, "exempt_loopback": False})
    fail(auth, 10, LOCAL)
    assert auth.lockouts() == []


def test_new_settings_keep_counts_and_locks(auth, clock):
    fail(auth, 10)
    fail(auth, 5, ALICE)
    auth.configure(max_attempts=3, window_ms=200_000, lockout_ms=7_000)
    clock.advance(100)
    assert auth.check(MALLORY, SECRET).retry_after_ms == 200_000
    assert offer(auth, ALICE, SECRET, False) is None
    assert auth.check(ALICE, SECRET).retry_after_ms == 7_000


def test_failures_and_the_onset_of_a_lock_are_logged_once_each(auth, caplog):
    caplog.set_level(logging.INFO)
    fail(auth, 30)
    auth.check(MALLORY, SECRET)
    assert len(caplog.messages) == 10
    assert all(f"scope=shared-secret key={MALLORY}" in message for message in caplog.messages)
    assert ["AUTH_RATE_LIMITED" in message for message in caplog.messages] == [False] * 9 + [True]


def test_the_wall_clock_does_not_end_a_lock(monkeypatch):
    auth = AuthLimiter()
    fail(auth, 10)
    monkeypatch.setattr(time, "time", lambda: 1e10)
    assert 290 < auth.lockouts()[0].seconds_left < 301


def test_a_local_page_is_locked_by_its_origin(auth):
    fail(auth, 5, LOCAL, origin="HTTPS://Page.Example:443/path")
    fail(auth, 5, "::1", origin=PAGE)
    assert auth.check(LOCAL, SECRET, PAGE).wire["details"]["code"] == "AUTH_RATE_LIMITED"
    assert auth.lockouts() == [Lockout("browser-origin", "shared-secret", f"browser-origin:{PAGE}", 300)]
    assert not any(auth.check(LOCAL, SECRET, other) for other in (None, "", " ", "http://localhost:3000"))
    assert auth.check(ALICE, SECRET, PAGE) is None


def test_a_local_tool_s_success_does_not_clear_a_page_s_count(auth):
    auth.configure(max_attempts=2, exempt_loopback=False)
    fail(auth, 1, LOCAL, origin=PAGE)
    auth.succeed(LOCAL, SECRET)
    fail(auth, 1, LOCAL, origin=PAGE)
    assert auth.check(LOCAL, SECRET, PAGE)


def test_a_remote_address_has_one_budget_whatever_its_origin(auth):
    for number in range(5):
        fail(auth, 1, origin=f"https://{number}.example")
        fail(auth, 1)
    assert auth.check(MALLORY, SECRET)
    assert auth.check(MALLORY, SECRET, "https://fresh.example")


@pytest.mark.parametrize(
    ("origin", "normal"),
    [
        (" HTTP://LocalHost:80/a?b ", "http://localhost"),
        ("https://a.example:80", "https://a.example:80"),
        ("https://user@a.example", "https://a.example"),
        ("http://[::1]:3000", "http://[::1]:3000"),
        *(
            (opaque, "null")
            for opaque in (
                "null",
                "file:///a",
                "chrome-extension://abc",
                "http://[",
                "http://a:x",
                "http://a b",
            )
        ),
        ("http://" + "a" * 300, "null"),
    ],
)
def test_origins_are_normalised(origin, normal):
    assert normalise_origin(origin) == normal


@given(st.sampled_from(["", "http://", "https://["]), st.text())
def test_any_origin_gives_a_short_printable_key(start, rest):
    normal = normalise_origin(start + rest)
    assert normal.isascii() and normal.isprintable() and len(normal) < 300


steps = st.tuples(
    st.sampled_from([0, 0, 0, 1, 4, 5, 10]), st.sampled_from([MALLORY, ALICE]), st.integers(0, 5)
)


@given(st.lists(steps, max_size=60), st.integers(1, 4), st.sampled_from([1, 5, 20]))
def test_it_agrees_with_the_rule_as_written(steps, max_attempts, lockout):
    clock = Clock()
    auth = AuthLimiter(max_attempts=max_attempts, window_ms=10_000, lockout_ms=lockout * 1000, clock=clock)
    failures, locked_until = {MALLORY: [], ALICE: []}, {MALLORY: 0, ALICE: 0}
    for pause, client, guess in steps:
        clock.advance(pause)
        right = guess == 0
        refusal = offer(auth, client, SECRET, right)
        if clock.now < locked_until[client]:
            assert refusal.retry_after_ms == (locked_until[client] - clock.now) * 1000
            continue
        assert refusal is None
        failures[client] = (
            [] if right else [at for at in failures[client] if clock.now - at < 10] + [clock.now]
        )
        if len(failures[client]) == max_attempts:
            failures[client], locked_until[client] = [], clock.now + lockout


def test_clients_given_by_name_or_with_a_port_do_not_lock_each_other_out(auth):
    for number in range(10):
        fail(auth, 1, f"{MALLORY}:{5000 + number}")
        fail(auth, 1, "Zoë Q")
    assert [bool(auth.check(client, SECRET)) for client in (MALLORY, "Zoë Q")] == [True, True]
    assert not any(auth.check(client, SECRET) for client in (f"{ALICE}:5000", "bob", "Zoë R"))
