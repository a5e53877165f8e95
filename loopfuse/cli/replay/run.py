"""A whole replay: read the export, then play each room."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from loopfuse.cli.replay.files import ReplayError, find_sources
from loopfuse.cli.replay.findings import Findings
from loopfuse.cli.replay.reading import Reading
from loopfuse.cli.replay.room import RoomReplay
from loopfuse.core.config import Config
from loopfuse.core.config.levels import PROTECTION

Progress = Callable[[str, int, int], None]
"""Takes a stage's name, how much of it is done and its total."""

_SUGGESTED = 8


def replay(
    exports: Sequence[Path],
    config: Config,
    findings: Findings,
    *,
    guarded: str | None = None,
    account: str | None = None,
    bots: Collection[str] = (),
    progress: Progress = lambda stage, done, total: None,
) -> None:
    """Fill in `findings`. Raises `ReplayError`, and leaves in them what was found until then."""
    for warning in config.warnings:
        if PROTECTION in warning:  # the rest are about admission and responders
            findings.warn(warning)
    reading = Reading(config, account, {*bots, *filter(None, [guarded])}, findings)
    with ExitStack() as zips:
        sources = [source for export in exports for source in find_sources(export, zips)]
        size = sum(source.size for source in sources)
        reading.read(sources, lambda done: progress("Reading", done, size))

    rooms = [(room, room.settle(), room.bot_posts()) for _, room in sorted(reading.rooms.items())]
    reading.rooms.clear()
    senders: Counter[tuple[str, str]] = Counter()
    for room, copies, posts in rooms:
        findings.other_records["copies"] += copies
        findings.bots.update({(room.place.channel, bot): count for bot, count in posts.items()})
        senders.update({(room.place.channel, sender): n for sender, n in Counter(room.senders).items()})
        if silent := sorted(room.accounts.keys() - set(room.senders)):
            findings.warn(
                f"the receiver {silent[0]!r} has no post in some conversations, so it is in no loop there; "
                "if it did post, add those lines too"
            )
    findings.messages, findings.conversations = senders.total(), sum(bool(r.times) for r, _, _ in rooms)
    if not findings.messages and (findings.broken or not findings.formats):
        raise ReplayError("no message could be read")
    findings.start = min((room.times[0] for room, _, _ in rooms if room.times), default=None)
    findings.end = max((room.times[-1] for room, _, _ in rooms if room.times), default=None)
    _warn_of_missing_bots(findings, senders, bots)
    if guarded is not None and not any(guarded in room.accounts for room, _, _ in rooms):
        guarded = _find_bot(findings, guarded)

    done = 0
    while rooms:
        room, _, posts = rooms.pop()
        if len(posts) > 1 and (guarded is None or guarded in posts):
            account_of = reading.settings[room.place.channel].account_of
            played = partial(_played, progress, done, findings.messages)
            RoomReplay(room, posts, config, account_of, guarded, findings).run(played)
        done += len(room.times)
        progress("Replaying", done, findings.messages)
    for settings in reading.settings.values():
        settings.warn_of_unmatched()
    findings.loops.sort(key=lambda loop: (loop.stopped_at, loop.place))
    findings.feeds.sort(key=lambda feed: (-feed.withheld.total(), feed.place, feed.sender))
    findings.near.sort(key=lambda near: (-near.used / near.limit, near.at, near.place, near.sender))


def _played(progress: Progress, before: int, total: int, in_room: int) -> None:
    progress("Replaying", before + in_room, total)


def _warn_of_missing_bots(
    findings: Findings, senders: Counter[tuple[str, str]], marked: Iterable[str]
) -> None:
    ids = {sender for _, sender in senders}
    busiest = _listed(findings, senders - findings.bots)
    for bot in marked:
        if bot not in ids:
            findings.warn(
                f"--bot {bot!r} posts nothing in this export; give an id in full. Others: {busiest}"
            )
    if not senders:
        findings.warn("the export holds no messages")
    elif not findings.bots:
        findings.warn(
            f"the export holds no bots, so no loop can be found; mark each with --bot ID: {busiest}"
        )
    elif len(findings.bots) == 1 and busiest:
        findings.warn(
            f"the export holds only one bot; if there are others, mark each with --bot ID: {busiest}"
        )


def _find_bot(findings: Findings, asked: str) -> str:
    found = {bot for _, bot in findings.bots if bot == asked} or {
        key[1] for key in findings.bots if findings.names.get(key, "").casefold() == asked.casefold()
    }
    if len(found) == 1:
        return found.pop()
    problem = "names several bots, so give its id" if found else "posts nothing in this export"
    raise ReplayError(f"--as {asked!r} {problem}. The bots: {_listed(findings, findings.bots) or 'none'}")


def _listed(findings: Findings, senders: Counter[tuple[str, str]]) -> str:
    busiest = sorted(senders, key=lambda key: (-senders[key], key))[:_SUGGESTED]
    return ", ".join(findings.label(*key) for key in busiest) + ", ..." * (len(senders) > _SUGGESTED)
