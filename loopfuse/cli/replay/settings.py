"""The config as a replay uses it: which account each bot is, and the limits of each room."""

from __future__ import annotations

import os
import re
from pathlib import Path

from loopfuse.cli.replay.files import ReplayError
from loopfuse.cli.replay.findings import Findings
from loopfuse.core.config import Config
from loopfuse.core.config.accounts import DEFAULT
from loopfuse.core.config.document import Table
from loopfuse.core.config.overlay import read_layers
from loopfuse.core.facts import Facts
from loopfuse.core.policy import Limits
from loopfuse.sdk.discovery import installed


def read_guard_config(file: Path | None) -> Config:
    """Without what only a running service uses, so that none of its secrets is needed. Raises `ConfigError`."""
    if file is None:
        return Config.from_mapping({}, installed.shape)
    document = read_layers(file).document
    for block in ("store", "gateway", "hooks"):
        document.root.pop(block, None)
    _drop_responders(document.root)
    return Config(document, installed.shape, os.environ)


def _drop_responders(table: Table) -> None:
    for key, value in list(table.items()):
        if isinstance(value, Table):
            # An account or a room may be called "responder" too.
            if key == "responder" and not value.keys().isdisjoint(("url", "callable")):
                del table[key]
            else:
                _drop_responders(value)


class ChannelSettings:
    def __init__(self, config: Config, channel: str, asked_account: str | None, findings: Findings) -> None:
        self._config, self._channel, self._findings = config, channel, findings
        self._accounts = config.written_accounts(channel)
        names = [account.id for account in self._accounts] or [DEFAULT]
        self._unmatched = {name for account in self._accounts for name in account.named_rooms}
        plugin = installed.get(channel)
        user_id = plugin.channel.user_id if plugin and plugin.channel else lambda configured: None
        self.own_bots = {bot: a.id for a in self._accounts if (bot := user_id(a.configured))}

        if asked_account is not None and asked_account not in names:
            known = ", ".join(map(repr, names))
            raise ReplayError(f"--account: channels.{channel} has no account {asked_account!r}, only {known}")
        self._usual_account = asked_account or (names[0] if len(names) == 1 else DEFAULT)
        self._is_guess = asked_account is None and len(names) > max(1, len(self.own_bots))

    def account_of(self, bot: str) -> str:
        if bot not in self.own_bots and self._is_guess:
            self._findings.warn(
                f"the export does not say which {self._channel} account each bot is, so they get the "
                f"settings of {self._usual_account!r}; to replay another, give --as and --account"
            )
        return self.own_bots.get(bot, self._usual_account)

    def limits_in(self, room: Facts) -> list[Limits]:
        """For each account that may be in a room, given its first message."""
        self._match_names(room)
        accounts = dict.fromkeys((room.account or self._usual_account, *self.own_bots.values()))
        where = (room.conversation, "", "", False)
        return [
            self._config.limits(
                Facts(self._channel, account, *where, parent=room.parent, is_direct=room.is_direct)
            )
            for account in accounts
        ]

    def warn_of_unmatched(self) -> None:
        for name in sorted(self._unmatched):
            self._findings.warn(
                f"the config names {name!r}, and no {self._channel} room of the export has that name; "
                "if one is meant, key it by its id"
            )

    def _match_names(self, room: Facts) -> None:
        """Do for the config's named rooms and guilds what a running account would."""
        names, parent = self._findings.names, room.parent or ""
        name = _slug(names.get((self._channel, room.conversation), ""))
        parent_name = _slug(names.get((self._channel, parent), ""))
        ids = {f"{within}/{name}": room.conversation for within in ("*", parent, parent_name)}
        ids |= {parent_name: parent} if parent else {name: room.conversation}
        for account in self._accounts:
            for key in account.named_rooms:
                if found := ids.get("/".join(map(_slug, key.split("/")))):
                    self._config.resolve_room(self._channel, account.id, key, found)
                    self._unmatched.discard(key)


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.casefold()).strip("-") or name
