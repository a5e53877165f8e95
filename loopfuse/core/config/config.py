"""A checked config, and the questions that the rest of loopfuse asks of it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from typing import Any

from pydantic import SecretStr

from loopfuse.core.config import access
from loopfuse.core.config.accounts import AccountConfig, account_names, accounts_of
from loopfuse.core.config.blocks import Gateway, Hooks, Store
from loopfuse.core.config.channels import Channel, ChannelReader
from loopfuse.core.config.document import Document, mapping_document
from loopfuse.core.config.explain import Explained, explain
from loopfuse.core.config.levels import PROTECTION, LevelReader
from loopfuse.core.config.lookup import AccountTable, Resolved, build_table
from loopfuse.core.config.overlay import read_layers
from loopfuse.core.config.problems import Problems, dotted, located
from loopfuse.core.config.reading import Reading
from loopfuse.core.config.secrets import Secrets
from loopfuse.core.facts import Facts
from loopfuse.core.policy import Limits, Policy, ResponderSpec
from loopfuse.core.shape import ShapeLookup

# Callers choose the channel names in their facts, so the tables kept for unconfigured ones are capped.
_MAX_UNCONFIGURED_CHANNELS = 256

# The tables of the accounts that the config names, and the one for any other account.
_Tables = tuple[dict[str, AccountTable], AccountTable]


def read_config(
    path: str | os.PathLike[str], shapes: ShapeLookup, environ: Mapping[str, str] = os.environ
) -> Config:
    """Read and check a JSON5 file, the files it includes and its overlay. Raises `ConfigError`."""
    return Config(read_layers(path).document, shapes, environ)


class Config:
    """Safe to share between threads. Only resolving a room's name changes its answers."""

    def __init__(self, document: Document, shapes: ShapeLookup, environ: Mapping[str, str]) -> None:
        self._document = document
        self._shapes = shapes
        self._secrets = Secrets(document, environ)
        self._reading = Reading(self._secrets, shapes)
        self._tables = {name: _tables_of(channel) for name, channel in self._reading.channels.items()}
        self._room_ids: dict[tuple[str, str], dict[str, str]] = {}
        self._resolving = Lock()
        self.files = document.files
        self.path: Path | None = document.files[0] if document.files else None
        self.unserved = tuple(self._reading.unserved)

    @classmethod
    def from_mapping(
        cls, mapping: Mapping[str, Any], shapes: ShapeLookup, environ: Mapping[str, str] = os.environ
    ) -> Config:
        """Check a mapping shaped like the file. Raises `ConfigError`."""
        return cls(mapping_document(mapping), shapes, environ)

    @property
    def store(self) -> Store:
        return self._reading.store or Store()

    @property
    def gateway(self) -> Gateway:
        return self._reading.gateway or Gateway()

    @property
    def hooks(self) -> Hooks:
        return self._reading.hooks or Hooks()

    @property
    def warnings(self) -> tuple[str, ...]:
        """What loads but may not do what its author meant."""
        return tuple(dict.fromkeys((*self._document.warnings, *self._reading.problems.warnings)))

    @property
    def unmatched(self) -> tuple[str, ...]:
        """A sentence for each room or guild that is keyed by a name which no account has looked up yet."""
        lines = []
        with self._resolving:
            matched = {(channel, name) for (channel, _), ids in self._room_ids.items() for name in ids}
        message = "is a name, so it stays unmatched until a running account finds it; an id always matches"
        for channel in self._reading.channels.values():
            for section in (channel.section, *channel.accounts.values()):
                for entry in section.entries:
                    if entry.name and (channel.name, entry.name) not in matched:
                        path = entry.level.path
                        lines.append(located(self._document.file_of(path), path, message))
        return tuple(dict.fromkeys(lines))

    def limits(self, facts: Facts) -> Limits:
        # `_find`, written out: every message comes through here, and the call would add half as much again.
        accounts, other_account = self._tables.get(facts.channel) or self._unconfigured(facts.channel)
        table = accounts.get(facts.account, other_account)
        scope = table.parents.get(facts.parent, table.other_parent)
        return scope.rooms.get(
            facts.conversation, scope.direct if facts.is_direct else scope.other_room
        ).limits

    def policy(self, facts: Facts) -> Policy:
        return self._find(facts)[1].policy

    def refusal(self, facts: Facts) -> str | None:
        """None if access policy admits the message; else why not, and the line that would allow it."""
        return access.refusal(*self._find(facts), facts)

    def key_path(self, facts: Facts, key: str) -> str:
        """Where to change this `botLoopProtection` key for this message."""
        setting = self._find(facts)[1].settings.get(f"{PROTECTION}.{key}")
        # Not a new room or account entry: adding one would also change who is admitted or started.
        return dotted(
            setting.path if setting and setting.path else ("channels", facts.channel, PROTECTION, key)
        )

    def explain(
        self,
        channel: str,
        account: str,
        conversation: str,
        parent: str | None = None,
        *,
        is_direct: bool = False,
    ) -> list[Explained]:
        place = Facts(channel, account, conversation, "", "", False, parent=parent, is_direct=is_direct)
        return list(explain(*self._find(place), self._document))

    def accounts(self) -> list[AccountConfig]:
        """Every account of every served channel, disabled ones too."""
        served = (channel for name, channel in self._reading.channels.items() if name not in self.unserved)
        return [account for channel in served for account in accounts_of(channel, self._secrets)]

    def account_names(self, channel: str) -> tuple[str, ...]:
        """The accounts of one of `channels()`, served or not, with or without credentials."""
        return account_names(self._reading.channels[channel], self._secrets)

    def written_accounts(self, channel: str) -> list[AccountConfig]:
        """Unlike `accounts`, also those that have no credentials or no plugin."""
        if (written := self.channel(channel)) is None:
            return []
        return [AccountConfig(written, name, self._secrets) for name in self.account_names(channel)]

    def channels(self) -> tuple[str, ...]:
        """The channels that the config names, served or not."""
        return tuple(self._reading.channels)

    def channel(self, name: str) -> Channel | None:
        """One of `channels()` as it is written, with no account added from the environment."""
        return self._reading.channels.get(name)

    def is_enabled(self, channel: str) -> bool:
        """Whether the config names this channel and does not switch it off."""
        found = self.channel(channel)
        return found is not None and found.switched_off(None) is None

    def responders(self) -> list[ResponderSpec]:
        """Each responder once, leaving out those of disabled channels and accounts."""
        return list(self._reading.responders)

    def resolve_room(self, channel: str, account: str, name: str, conversation: str) -> None:
        """Record which id one of the account's `named_rooms` has."""
        if channel in self._reading.channels:
            self._resolve(channel, account, {name: conversation})

    def inherit_rooms(self, earlier: Config) -> None:
        """Take over the names that accounts looked up under the config that this one replaces."""
        with earlier._resolving:
            known = {account: dict(ids) for account, ids in earlier._room_ids.items()}
        for account in self.accounts():
            ids = known.get((account.channel, account.id), {})
            self._resolve(account.channel, account.id, {n: ids[n] for n in account.named_rooms if n in ids})

    def resolve_secret(self, value: object, key_path: str) -> str:
        """The text behind a string or a secret reference found at `key_path`. Raises `ConfigError`."""
        path = tuple(key_path.split("."))
        problems = Problems(self._document.file_of)
        written = value.get_secret_value() if isinstance(value, SecretStr) else value
        secret = self._secrets.resolve(written, path, problems)
        if not isinstance(secret, str) or not secret:
            problems.error(path, "must be a string that is not empty, or a reference to one")
        problems.raise_errors()
        return str(secret)

    def _resolve(self, channel: str, account: str, found: Mapping[str, str]) -> None:
        with self._resolving:
            ids = self._room_ids.setdefault((channel, account), {})
            if not found.items() <= ids.items():
                ids.update(found)
                self._tables[channel][0][account] = build_table(self._reading.channels[channel], account, ids)

    def _find(self, facts: Facts) -> tuple[AccountTable, Resolved]:
        accounts, other_account = self._tables.get(facts.channel) or self._unconfigured(facts.channel)
        table = accounts.get(facts.account, other_account)
        scope = table.parents.get(facts.parent, table.other_parent)
        return table, scope.rooms.get(
            facts.conversation, scope.direct if facts.is_direct else scope.other_room
        )

    def _unconfigured(self, name: str) -> _Tables:
        # The defaults were checked on loading, so nothing found here needs reporting.
        levels = LevelReader(self._secrets, Problems(self._document.file_of))
        tables = _tables_of(ChannelReader(name, self._shapes(name), levels).read({}, self._reading.defaults))
        if len(self._tables) < len(self._reading.channels) + _MAX_UNCONFIGURED_CHANNELS:
            self._tables[name] = tables
        return tables


def _tables_of(channel: Channel) -> _Tables:
    named = {account: build_table(channel, account, {}) for account in channel.named_accounts()}
    return named, build_table(channel, None, {})
