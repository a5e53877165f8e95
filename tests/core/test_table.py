from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from loopfuse.core.table import BoundedTable


def entry(expires, held_until=0.0):
    return SimpleNamespace(expires=expires, held_until=held_until)


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 40), st.sampled_from([0, 0, 10, 200]))))
def test_it_keeps_to_its_cap_and_never_loses_a_held_entry(steps):
    table, now, held = BoundedTable(5), 0, {}
    for key, gap, hold_for in steps:
        now += gap
        found = table.get(key)
        if found is None:
            found = entry(now + 30)
            if not table.add(key, found, now):
                continue
        if hold_for:
            found.held_until = found.expires = held[key] = now + hold_for
            table.hold(key, now)
        assert len(table) <= 5
        assert {key for key, until in held.items() if until > now} <= dict(table.items()).keys()


def test_a_large_table_gives_up_every_loose_entry_before_it_refuses():
    table = BoundedTable(25_000)
    for key in range(25_000):
        table.add(key, entry(99, held_until=99), 0)
        if key:
            table.hold(key, 0)
    assert table.add(25_001, entry(99, held_until=99), 0)
    table.hold(25_001, 0)
    assert not table.add(-5, entry(99), 0)
    assert len(table) == len(table.items()) == 25_000


def test_the_least_recently_used_goes_first():
    table = BoundedTable(2)
    table.add("old", entry(99), 0)
    table.add("idle", entry(99), 0)
    table.get("old")
    table.add("new", entry(99), 0)
    assert dict(table.items()).keys() == {"old", "new"}


def test_an_entry_in_use_outlasts_a_flood_of_entries_that_were_used_too():
    table = BoundedTable(200)
    table.add("busy", entry(1000), 0)
    for now in range(5000):
        assert table.add(now, entry(now + 1000), now)
        table.get(now)
        if now % 20 == 0:
            table.get("busy").expires = now + 1000


def test_expired_entries_are_pruned_a_few_at_a_time():
    table = BoundedTable(10_000)
    for key in range(1000):
        table.add(key, entry(10), 0)
    table.add("first", entry(99), 20)
    assert len(table) > 990
    for key in range(300):
        table.add(-1 - key, entry(99), 20)
    assert len(table) == 301


def test_a_hold_lifted_early_frees_its_place():
    table, stopped = BoundedTable(1), entry(1e6, held_until=1e6)
    table.add("stopped", stopped, 0)
    table.hold("stopped", 0)
    assert not table.add("new", entry(1e6), 100)
    stopped.held_until = 0
    assert table.add("new", entry(1e6), 200)
