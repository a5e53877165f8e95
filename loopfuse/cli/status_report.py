"""The answer of `guard.status`, laid out for a person."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from loopfuse.cli.terminal import can_be_typed, command, duration, paragraph, table
from loopfuse.core.status import Exchange, Selection
from loopfuse.core.verdict import Reason

Entry = Mapping[str, Any]

_NOTE = "    "
_PLACE = ("ACCOUNT", "CONVERSATION", "THREAD", "BOT", "AND", "RULE")
_STORES = {
    "shared": "Store: shared, so the exchanges are those of every process.",
    "unreachable": "Store: UNREACHABLE, so the exchanges are only those that this process knows.",
}


def report(status: Entry, url: str, release: Sequence[str], most: int) -> Iterator[str]:
    """`release` is the start of the command that reaches the same gateway."""
    yield from paragraph(f"Gateway at {url}, tracking {status['tracked']:,} record(s).")
    yield from paragraph(_STORES.get(status["store"], ""))
    yield from _accounts(status["accounts"])
    yield from _stopped(status, release, most)
    yield from _near([_exchange(entry) for entry in status["running"]], most)
    yield from _lockouts(status["lockouts"][:most], status["lockoutCount"])


def _heading(title: str, shown: int, total: int) -> tuple[str, str]:
    count = f"{shown:,} of {total:,}; --most N shows more" if shown < total else f"{total or 'none'}"
    return "", f"{title}: {count}"


def _accounts(accounts: Sequence[Entry]) -> Iterator[str]:
    yield from _heading("Accounts", len(accounts), len(accounts))
    now_ms = time.time() * 1000
    rows = [
        (f"{a['channel']}/{a['account']}", a["state"], duration(now_ms - a["sinceMs"]), a["userId"] or "")
        for a in accounts
    ]
    problems = [paragraph(account["problem"] or "", _NOTE) for account in accounts]
    yield from table(("ACCOUNT", "STATE", "FOR", "USER"), rows, problems)


def _stopped(status: Entry, release: Sequence[str], most: int) -> Iterator[str]:
    stops = [_exchange(entry) for entry in status["stopped"]]
    shown, own_ids = stops[:most], {(a["channel"], a["account"]): a["userId"] for a in status["accounts"]}
    yield from _heading("Stopped", len(shown), status["stoppedCount"])
    rows = [(*_place(stop), _time_left(stop)) for stop in shown]
    rooms = defaultdict(list)
    for stop in stops:
        rooms[_room(stop)].append(stop)
    notes = []
    for stop in shown:
        neighbours = rooms[_room(stop)] if all(map(can_be_typed, _room(stop))) else stops
        notes.append(_how_to_release(stop, neighbours, own_ids.get((stop.channel, stop.account)), release))
    yield from table((*_PLACE, "LEFT"), rows, notes)
    yield from [""] * bool(shown)
    for reason in dict.fromkeys(stop.reason for stop in shown):
        ends = "" if reason is Reason.PAIR_WINDOW else " It also ends when a person speaks there."
        yield from paragraph(f"{reason}: {reason.explanation}{ends}", "  ")


def _near(running: Sequence[Exchange], most: int) -> Iterator[str]:
    near = [exchange for exchange in running if exchange.is_near_limit]
    shown = near[:most]
    count = f"the nearest {most:,}; --most N shows more" if len(near) > most else len(near) or "none"
    yield from ("", f"Near a limit (half used or more): {count}")
    yield from table((*_PLACE, "USED"), [(*_place(each), f"{each.used}/{each.limit}") for each in shown])


def _lockouts(lockouts: Sequence[Entry], total: int) -> Iterator[str]:
    yield from _heading("Lockouts", len(lockouts), total)
    rows = [
        (lock["limiter"], lock["scope"], lock["key"], duration(lock["retryAfterMs"])) for lock in lockouts
    ]
    yield from table(("LIMITER", "SCOPE", "CLIENT", "LEFT"), rows)


def _exchange(entry: Entry) -> Exchange:
    same = ("channel", "account", "conversation", "thread", "used", "limit", "stopped")
    return Exchange(
        **{name: entry[name] for name in same},
        bots=tuple(entry["bots"]),
        reason=Reason(entry["reason"]),
        retry_after=entry["retryAfterMs"] and entry["retryAfterMs"] / 1000,
        dry_run=entry["dryRun"],
    )


def _room(exchange: Exchange) -> tuple[str, str, str]:
    return exchange.channel, exchange.account, exchange.conversation


def _place(exchange: Exchange) -> tuple[str, ...]:
    account = f"{exchange.channel}/{exchange.account}"
    rule = exchange.reason + " (dry run)" * exchange.dry_run
    return account, exchange.conversation, exchange.thread or "", *exchange.bots, rule


def _time_left(stop: Exchange) -> str:
    return duration((stop.retry_after or 0) * 1000) + " if idle" * (stop.reason is not Reason.PAIR_WINDOW)


def _how_to_release(
    stop: Exchange, stops: Sequence[Exchange], own_id: str | None, release: Sequence[str]
) -> list[str]:
    # The method takes one bot. Ours is in every stop of its room, so the other one is the narrower choice.
    choices = [_filters(stop, bot) for bot in sorted(stop.bots, key=lambda bot: bot == own_id)]
    lifted = [sum(map(Selection(**filters).covers, stops)) for filters in choices]
    filters, others = choices[lifted.index(min(lifted))], min(lifted) - 1
    options = [f"--{name}={value}" for name, value in filters.items() if value is not None]
    warning = paragraph(f"That also lifts {others:,} other stop(s).", _NOTE) if others else []
    return [*command([*release, *options], _NOTE), *warning]


def _filters(stop: Exchange, bot: str) -> dict[str, str | None]:
    filters = {name: getattr(stop, name) for name in ("channel", "account", "conversation", "thread")}
    return {
        name: value if can_be_typed(value or "") else None for name, value in (filters | {"bot": bot}).items()
    }
