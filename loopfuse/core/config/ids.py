"""Turns ids as people write them into ids as a channel reports them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from loopfuse.core.config.levels import PROTECTION, Level
from loopfuse.core.config.problems import KeyPath, Problems, dotted, quoted
from loopfuse.core.config.secrets import Secrets
from loopfuse.core.shape import Rooms

ANY = "*"
_GROUP = "accessGroup:"
_ACCESS_LISTS = ("allowFrom", "users")
_GUARD_LISTS = (f"{PROTECTION}.exempt", "bots", "people")


class Ids:
    def __init__(self, channel: str, rooms: Rooms, secrets: Secrets, problems: Problems) -> None:
        self._channel = channel
        self._rooms = rooms
        self._secrets = secrets
        self._problems = problems

    def bare(self, written: str) -> str:
        pattern = self._rooms.prefix_pattern
        return re.sub(f"^(?:{pattern})+", "", written, flags=re.IGNORECASE) if pattern else written

    def is_name(self, key: str) -> bool:
        pattern = self._rooms.id_pattern
        return key != ANY and pattern is not None and not re.fullmatch(pattern, key)

    def normalise(self, level: Level) -> Level:
        """A copy of `level` whose lists of senders are sets of this channel's ids."""
        settings = dict(level.settings)
        for key in (*_ACCESS_LISTS, *_GUARD_LISTS):
            if setting := settings.get(key):
                # A sender missing from an access list is refused, which is safe. For the guard it is not.
                report = self._problems.warn if key in _ACCESS_LISTS else self._problems.error
                senders: set[str] = set()
                # `channels.defaults` serves every channel, so it may hold other channels' ids.
                strict = key in _GUARD_LISTS and level.name != "defaults"
                for index, written in enumerate(setting.value):
                    if strict:
                        self._check_user(written, (*setting.path, index))
                    members = self._members(written, strict)
                    if isinstance(members, str):
                        report(setting.path, members)
                    else:
                        senders.update(sender for member in members for sender in self._spellings(member))
                if key in _GUARD_LISTS and ANY in senders:
                    report(setting.path, '"*" cannot stand for everyone here; list the ids')
                settings[key] = replace(setting, value=frozenset(senders))
        return Level(level.name, level.path, settings)

    def _check_user(self, written: str, path: KeyPath) -> None:
        if written == ANY or written.startswith(_GROUP) or self._rooms.could_be_user(self.bare(written)):
            return
        example = f", such as {quoted(self._rooms.user_example)}" if self._rooms.user_example else ""
        fix = f"write each id in full{example}, in quotes of its own"
        self._problems.error(path, f"is not a {self._channel} user id, so it matches nobody; {fix}")

    def _spellings(self, written: str) -> Iterator[str]:
        yield self.bare(written)
        if self._rooms.prefix_pattern is None:
            # With no plugin to say whether the channel's name is part of its ids, both readings hold.
            yield written.removeprefix(f"{self._channel}:")

    def _members(self, written: str, strict: bool) -> list[str] | str:
        """The ids that one entry stands for, or why it stands for none."""
        if not written.startswith(_GROUP):
            return [written]
        name = written.removeprefix(_GROUP)
        at: KeyPath = ("accessGroups", name)
        group = _child(self._secrets.document.root.get("accessGroups"), name)
        if _child(group, "type") != "message.senders":
            return f'{dotted(at)} matches nobody; define it with type: "message.senders" and members'
        unset = Problems(self._problems.file_of)
        members: list[str] = []
        for key in (ANY, self._channel):
            listed = _child(group.get("members"), key) or []
            if not isinstance(listed, list):
                return f"{dotted((*at, 'members', key))} matches nobody; make it a list of ids"
            ids = [str(member).strip() for member in self._secrets.resolve(listed, at, unset)]
            if strict and key != ANY and not unset.errors:
                for index, member in enumerate(ids):
                    self._check_user(member, (*at, "members", key, index))
            members += ids
        return (
            f"{dotted(at)} matches nobody: {next(iter(unset.errors.values()))}" if unset.errors else members
        )


def _child(node: object, key: str) -> Any:
    return node.get(key) if isinstance(node, Mapping) else None
