"""Warnings that take a whole channel to see: levels that are each valid, and do not fit together."""

from __future__ import annotations

from collections.abc import Iterator

from loopfuse.core.config.accounts import account_names
from loopfuse.core.config.channels import Channel
from loopfuse.core.config.lookup import Resolved, build_table
from loopfuse.core.config.problems import KeyPath, Problems, dotted, quoted
from loopfuse.core.config.secrets import Secrets


def warn_of_doubts(channel: Channel, secrets: Secrets, problems: Problems) -> None:
    for path, message in dict.fromkeys((*_unknown_accounts(channel, secrets), *_dropped_bots(channel))):
        problems.warn(path, message)


def _unknown_accounts(channel: Channel, secrets: Secrets) -> Iterator[tuple[KeyPath, str]]:
    known: tuple[str, ...] = ()
    for owner, section in ((None, channel.section), *channel.accounts.items()):
        for entry in section.entries:
            if not (bound := entry.level.settings.get("account")):
                continue
            known = known or account_names(channel, secrets)
            if owner is not None and bound.value != owner:
                yield bound.path, "is not the account it stands under, so the entry never applies; remove it"
            elif bound.value not in known:
                names = ", ".join(map(quoted, known))
                yield (
                    bound.path,
                    f"names no account, so the entry applies to none of them; use one of {names}",
                )


def _dropped_bots(channel: Channel) -> Iterator[tuple[KeyPath, str]]:
    could_be_user = channel.shape.rooms.could_be_user
    for here in _places(channel):
        lists = [level.settings["bots"] for level in here.levels if "bots" in level.settings]
        for wider in lists[1:]:
            if any(map(could_be_user, wider.value - here.limits.bots - here.limits.people)):
                effect = f"replaces {dotted(wider.path)}, so the bots it leaves out may go unguarded here"
                yield lists[0].path, f"{effect}; repeat them in this list, or put them in people"


def _places(channel: Channel) -> Iterator[Resolved]:
    """Every place where one list of bots may replace another."""
    sections = (channel.section, *channel.accounts.values())
    entries = [entry for section in sections for entry in section.entries]
    levels = (channel.defaults, *(holder.level for holder in sections), *(entry.level for entry in entries))
    if sum("bots" in level.settings for level in levels) < 2:
        return
    # Each name stands in for the id that it will have.
    names = {entry.name: entry.name for entry in entries if entry.name}
    for account in (*channel.named_accounts(), None):
        table = build_table(channel, account, names)
        for scope in (table.other_parent, *table.parents.values()):
            yield from (scope.direct, scope.other_room, *scope.rooms.values())
