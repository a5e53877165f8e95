"""A replay's findings, for a person and for a script. Neither holds any message text."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import accumulate, islice
from typing import Any

from loopfuse.cli.replay.findings import MAX_BROKEN_LISTED, Broken, Feed, Findings, Loop, Near, Place
from loopfuse.cli.terminal import duration, paragraph, table, visible
from loopfuse.core.verdict import Reason

CAVEAT = (
    "History cannot show how a bot would have reacted to silence. A loop is taken to end at its first "
    "suppressed message, and a feed is told from a loop by mentions and timing alone."
)

_STEPS = 40
_BARS, _PLAIN_BARS = " ▁▂▃▄▅▆▇█", " .:-=+*#@"
_MOST_LOOPS, _MOST_ROWS, _MOST_BOTS = 20, 10, 6
_MOST_PROBLEMS, _MOST_ALIKE = 30, 3
_NUMBER = re.compile(r"\d[\d.e+]*")
_KEYS = {
    Reason.PAIR_WINDOW: "maxEventsPerWindow",
    Reason.BOT_TURNS: "maxBotTurns",
    Reason.STALE_TURNS: "maxStaleTurns",
}


def as_json(findings: Findings, errors: Sequence[str] = ()) -> dict[str, Any]:
    return {
        "formats": list(findings.formats),
        "messages": findings.messages,
        "conversations": findings.conversations,
        "start": _iso(findings.start),
        "end": _iso(findings.end),
        "other_records": {kind: findings.other_records[kind] for kind in ("events", "edits", "copies")},
        "bots": [
            {"channel": key[0], "id": key[1], "name": findings.names.get(key), "messages": count}
            for key, count in sorted(findings.bots.items())
        ],
        "suppressed": findings.suppressed,
        "saved": sum(loop.saved for loop in findings.loops),
        "loops": [_loop_json(loop, findings) for loop in findings.loops],
        "feeds": [_feed_json(feed, findings) for feed in findings.feeds],
        "near": [_near_json(near, findings) for near in findings.near],
        "broken": [broken._asdict() for broken in findings.broken],
        "broken_count": findings.broken_count,
        "warnings": list(findings.warnings),
        "errors": list(errors),
        "caveat": CAVEAT,
    }


def as_text(findings: Findings) -> Iterator[str]:
    span = (
        f", {_time(findings.start)} to {_time(findings.end)} UTC" if findings.start and findings.end else ""
    )
    yield from paragraph(
        f"{', '.join(findings.formats)}: {_count(findings.messages, 'message')} in "
        f"{_count(findings.conversations, 'conversation')} with {_count(len(findings.bots), 'bot')}{span}."
    )
    if others := [f"{kind} {count:,}" for kind, count in sorted(findings.other_records.items()) if count]:
        yield from paragraph(f"Records that are no message of their own: {', '.join(others)}.")
    if findings.broken_count:
        yield from paragraph(f"Broken records or files that were left out: {findings.broken_count:,}.")
    yield from paragraph(_headline(findings))
    largest = set(sorted(findings.loops, key=lambda loop: -loop.saved)[:_MOST_LOOPS])
    for number, loop in enumerate(findings.loops, 1):
        if loop in largest:
            yield from _loop_text(number, loop, findings)
    yield from _more(len(findings.loops) - len(largest), "smaller loop")
    yield from _feeds_text(findings)
    yield from _near_text(findings)
    yield ""
    yield from paragraph(CAVEAT)


def broken_lines(findings: Findings) -> Iterator[str]:
    """The first few records with each problem. Problems that differ only in a number are one."""
    groups: dict[str, list[Broken]] = defaultdict(list)
    for broken in findings.broken:
        groups[_NUMBER.sub("", broken.problem)].append(broken)
    unlisted = findings.broken_count
    for group in islice(groups.values(), _MOST_PROBLEMS):
        yield from map(_describe, group[:_MOST_ALIKE])
        if len(group) > _MOST_ALIKE:
            yield f"the same problem in {_count(len(group) - _MOST_ALIKE, 'more record')}, which --json lists"
        unlisted -= len(group)
    if unlisted:
        yield f"{unlisted:,} more records are broken; --json lists the first {MAX_BROKEN_LISTED:,}"


def _describe(broken: Broken) -> str:
    line = "" if broken.line is None else f", line {broken.line}"
    record = "" if broken.record is None else f", record {broken.record}"
    return f"{broken.file}{line}{record}: {broken.problem}"


def _headline(findings: Findings) -> str:
    sure = [loop.saved for loop in findings.loops if not loop.could_be_feed]
    doubtful = [loop.saved for loop in findings.loops if loop.could_be_feed]
    parts = []
    if sure:
        parts.append(
            f"{_count(len(sure), 'loop')}: the guard would have saved {_count(sum(sure), 'message')}."
        )
    if doubtful:
        parts.append(
            f"{_count(len(doubtful), 'doubtful loop')}: the guard would have saved {_count(sum(doubtful), 'message')}, "
            "or none where one side is a feed."
        )
    parts = parts or ["No loops."]
    if withheld := sum(feed.withheld.total() for feed in findings.feeds):
        parts.append(
            f"{_count(len(findings.feeds), 'feed')} would have had {_count(withheld, 'message')} withheld."
        )
    return " ".join(parts)


def _loop_text(number: int, loop: Loop, findings: Findings) -> Iterator[str]:
    channel, start = loop.place.channel, loop.start
    threads = [thread for thread in loop.threads if thread is not None]
    if len(loop.threads) > 1:
        where = f", over {_count(len(threads), 'thread')}"
    else:
        where = f", thread {findings.label(channel, threads[0])}" if threads else ""
    bots = ", ".join(findings.label(channel, bot) for bot in islice(_bots(loop), _MOST_BOTS))
    if len(loop.bots) > _MOST_BOTS:
        bots += f" and {len(loop.bots) - _MOST_BOTS:,} more"
    counts, _, stop = _timeline(loop)
    pace = len(loop.times) / len(counts)
    if all(abs(total - step * pace) <= 2 for step, total in enumerate(accumulate(counts), 1)):
        # Messages fall on one side or the other of a step's edge, which is no change of pace.
        counts = [1] * len(counts)
    bars = _BARS if visible(_BARS) == _BARS else _PLAIN_BARS
    highest = max(counts)
    yield ""
    yield visible(f"Loop {number} in {findings.label(*loop.place)}{where}")
    for heading, text in (
        ("Who", bots),
        ("When", f"{_time(start)} UTC, for {duration(1000 * (loop.end - start))}"),
        ("Rule", f"{_rule(loop.rule)}, after {duration(1000 * (loop.stopped_at - start))}"),
        ("Saved", f"{loop.saved:,} of {_count(len(loop.times), 'message')}"),
        ("", "|" + "".join(bars[-(-count * 8 // highest)] for count in counts) + "|"),
        ("", " " * (stop + 1) + "^ stopped"),
    ):
        yield visible(f"  {heading:6} {text}")
    if loop.could_be_feed:
        yield from paragraph(
            "It could be a feed and the answers to it: the history does not show whether each bot waits for "
            "the other. The live guard finds out by falling silent.",
            "  ",
        )


def _feeds_text(findings: Findings) -> Iterator[str]:
    if not findings.feeds:
        return
    yield ""
    yield from paragraph("Feeds, which are no loops. List one in exempt and nothing of it is withheld:")
    rows = [
        (
            findings.label(*feed.place),
            findings.label(feed.place.channel, feed.sender),
            f"{feed.withheld.total():,} of {feed.messages:,}",
            ", ".join(sorted(feed.withheld)),
        )
        for feed in findings.feeds[:_MOST_ROWS]
    ]
    yield from table(("CONVERSATION", "FEED", "WITHHELD", "RULE"), rows)
    yield from _more(len(findings.feeds) - len(rows), "feed")


def _near_text(findings: Findings) -> Iterator[str]:
    if not findings.near:
        return
    yield ""
    yield "Nearest that other bots came to a limit:"
    rows = [
        (
            findings.label(*near.place),
            findings.label(near.place.channel, near.sender),
            findings.label(near.place.channel, near.receiver),
            f"{near.used} of {near.limit}",
            _KEYS[near.rule],
        )
        for near in findings.near[:_MOST_ROWS]
    ]
    yield from table(("CONVERSATION", "FROM", "TO", "USED", "LIMIT"), rows)
    yield from _more(len(findings.near) - len(rows), "row")


def _loop_json(loop: Loop, findings: Findings) -> dict[str, Any]:
    counts, seconds, stop = _timeline(loop)
    return {
        **_place_json(loop.place, findings),
        "threads": sorted(loop.threads, key=lambda thread: thread or ""),
        "bots": _bots(loop),
        "rule": loop.rule,
        "start": _iso(loop.start),
        "stopped_at": _iso(loop.stopped_at),
        "end": _iso(loop.end),
        "messages": len(loop.times),
        "suppressed": loop.suppressed.total(),
        "saved": loop.saved,
        "could_be_feed": loop.could_be_feed,
        "timeline": {"step_seconds": round(seconds, 3), "messages": counts, "stopped_in_step": stop},
    }


def _feed_json(feed: Feed, findings: Findings) -> dict[str, Any]:
    return {
        **_place_json(feed.place, findings),
        "sender": feed.sender,
        "receivers": sorted(feed.receivers),
        "messages": feed.messages,
        "suppressed": feed.withheld.total(),
        "rules": dict(feed.withheld),
    }


def _near_json(near: Near, findings: Findings) -> dict[str, Any]:
    fields = near._asdict() | {"at": _iso(near.at)}
    del fields["place"]
    return _place_json(near.place, findings) | fields


def _place_json(place: Place, findings: Findings) -> dict[str, Any]:
    return {**place._asdict(), "conversation_name": findings.names.get(place)}


def _bots(loop: Loop) -> list[str]:
    return sorted(loop.bots, key=lambda bot: (-loop.bots[bot], bot))


def _timeline(loop: Loop) -> tuple[Sequence[int], float, int]:
    """Its messages in each step, a step's seconds, and the step of the stop."""
    start, steps = loop.start, min(_STEPS, len(loop.times))
    seconds = (loop.end - start) / steps or 1.0
    counts = [0] * steps
    for at in loop.times:
        counts[min(int((at - start) / seconds), steps - 1)] += 1
    return counts, seconds, min(int((loop.stopped_at - start) / seconds), steps - 1)


def _rule(rule: Reason) -> str:
    return f"{rule} ({_KEYS[rule]})" if rule in _KEYS else rule


def _more(count: int, noun: str) -> list[str]:
    return [f"  and {_count(count, noun)} that --json lists"] if count else []


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _time(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}"


def _iso(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
