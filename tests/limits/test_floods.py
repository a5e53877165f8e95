from hypothesis import given
from hypothesis import strategies as st

from benchmarks.limiter_flood import LOCKED, address, flood
from loopfuse.core.limits import AuthLimiter, Scope, WebhookLimiter, WriteLimiter
from tests.limits.support import offer
from tests.support.messages import Clock

SECRET = Scope.SHARED_SECRET
ALICE = "198.51.100.7"


def test_a_flood_leaves_memory_flat_lifts_no_lock_and_locks_nobody_else():
    early, late = flood(50_000, readings=2)
    assert early.entries == late.entries == 20_000
    assert late.megabytes < early.megabytes * 1.1
    assert (late.locks_held, late.others_refused) == (2 * len(LOCKED), 0)


def test_a_scope_full_of_locks_refuses_strangers_until_one_ends(clock, caplog):
    auth = AuthLimiter(max_attempts=1, capacity=3, clock=clock)
    for number in range(3):
        assert auth.check(ALICE, SECRET) is None
        auth.fail(address(number), SECRET)
        clock.advance(10)
    assert "full of locks" in caplog.messages[-1]
    assert offer(auth, ALICE, SECRET, True).retry_after_ms == 270_000
    auth.fail(ALICE, SECRET)
    assert len(auth.lockouts()) == 3
    assert auth.check(ALICE, Scope.DEVICE_TOKEN) is None
    assert auth.check("127.0.0.1", SECRET) is None
    clock.advance(270)
    assert offer(auth, ALICE, SECRET, True) is None


def test_made_up_origins_cannot_lock_remote_clients_out(clock):
    auth = AuthLimiter(max_attempts=1, capacity=3, clock=clock)
    for number in range(10):
        auth.fail("127.0.0.1", SECRET, f"https://{number}.example")
    assert auth.check("127.0.0.1", SECRET, "https://fresh.example")
    assert auth.check(ALICE, SECRET) is None


def test_a_short_lock_frees_its_room_from_behind_many_long_ones(clock):
    auth = AuthLimiter(max_attempts=1, capacity=100, clock=clock)
    for number in range(99):
        auth.fail(address(number), SECRET)
    clock.advance(1)
    auth.configure(lockout_ms=100_000)
    auth.fail(address(99), SECRET)
    clock.advance(100)
    auth.fail(ALICE, SECRET)
    assert ALICE in {lockout.key for lockout in auth.lockouts()}


def test_ordinary_requests_prune_what_a_flood_left(clock):
    webhook = WebhookLimiter(clock=clock)
    for number in range(100):
        webhook.fail(address(number))
    clock.advance(60)
    assert not any(webhook.check(ALICE) for _ in range(100))
    assert webhook.size() == 0


def test_a_flood_of_keys_does_not_refill_a_spent_write_budget(clock):
    writes = WriteLimiter(capacity=5, clock=clock)
    for _ in range(30):
        writes.spend("config.patch", None, ALICE)
    assert not any(writes.spend("config.patch", None, address(number)) for number in range(100))
    assert writes.size() == 5
    assert writes.spend("config.patch", None, ALICE)


def test_a_write_table_full_of_spent_budgets_refuses_strangers(clock):
    writes = WriteLimiter(capacity=1, clock=clock)
    for _ in range(30):
        writes.spend("config.patch", None, address(1))
    assert writes.spend("config.patch", None, ALICE).retry_after_ms == 60_000
    clock.advance(60)
    assert writes.spend("config.patch", None, ALICE) is None


@given(st.lists(st.tuples(st.sampled_from([0, 0, 1, 30, 61]), st.integers(0, 6), st.booleans()), max_size=80))
def test_the_cap_holds_and_no_lock_ends_early(steps):
    clock, ends = Clock(), {}
    auth = AuthLimiter(max_attempts=2, lockout_ms=150_000, capacity=3, clock=clock)
    for pause, number, twice in steps:
        clock.advance(pause)
        for _ in range(1 + twice):
            auth.fail(address(number), SECRET)
        live = {key: end for key, end in ends.items() if end > clock.now}
        ends = {lockout.key: clock.now + lockout.seconds_left for lockout in auth.lockouts()}
        assert live.items() <= ends.items()
        assert sum(auth.sizes().values()) <= 3
        assert bool(auth.check(ALICE, SECRET)) == (len(ends) == 3)
