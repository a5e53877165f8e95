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
    with ExitStack() as zips:
        sources = [source for export in exports for source in find_sources(export, zips)]
        size = sum(source.size for source in sources)

        def read(marked: set[str]) -> Reading:
            reading = Reading(config, account, marked, findings)
            reading.read(sources, lambda done: progress("Reading", done, size))
            return reading

        reading = read({*bots, *filter(None, [guarded])})
        if bots or guarded is not None:
            is_bot = _senders(reading)
            bots = [_id_of("--bot", bot, is_bot, findings) for bot in bots]
            guarded = guarded and _id_of("--as", guarded, is_bot, findings)
            marked = {*bots, *filter(None, [guarded])}
            # Names may come last in an export, and the words of those who passed for people were not kept.
            if any(sender in marked and not flag for (_, sender), flag in is_bot.items()):
                reading.rooms.clear()
                findings.forget_records()
                reading = read(marked)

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
    if guarded is not None and not any(
        guarded in room.accounts or guarded in posts for room, _, posts in rooms
    ):
        known = _listed(findings, findings.bots) or "none"
        is_person = any(sender == guarded for _, sender in senders)
        problem = "is listed in the config's people" if is_person else "posts nothing in this export"
        raise ReplayError(f"--as {guarded!r} {problem}. The bots: {known}")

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
                f"--bot {bot!r} posts nothing in this export; give its name or id in full. Others: {busiest}"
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


def _senders(reading: Reading) -> dict[tuple[str, str], bool]:
    """Whether each is a bot, by channel and id."""
    return {
        (room.place.channel, sender): is_bot
        for room in reading.rooms.values()
        for (sender, _), is_bot in room.known_senders.items()
    }


def _id_of(option: str, asked: str, is_bot: dict[tuple[str, str], bool], findings: Findings) -> str:
    """The sender with this id, or else with this name. Anyone can take a bot's name, so bots come first."""
    if any(sender == asked for _, sender in is_bot):
        return asked
    named = [key for key in is_bot if findings.names.get(key, "").casefold() == asked.casefold()]
    named = [key for key in named if is_bot[key]] or named
    if len({sender for _, sender in named}) > 1:
        raise ReplayError(
            f"{option} {asked!r} names several senders, so give an id: {_listed(findings, Counter(named))}"
        )
    return named[0][1] if named else asked


def _listed(findings: Findings, senders: Counter[tuple[str, str]]) -> str:
    busiest = sorted(senders, key=lambda key: (-senders[key], key))[:_SUGGESTED]
    return ", ".join(findings.label(*key) for key in busiest) + ", ..." * (len(senders) > _SUGGESTED)
