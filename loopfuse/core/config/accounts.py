"""Which accounts a channel has, and the plugin's own keys for each."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

from pydantic import BaseModel

from loopfuse.core.config.channels import Channel
from loopfuse.core.config.keys import Block
from loopfuse.core.config.problems import KeyPath, Problems
from loopfuse.core.config.secrets import Secrets, variables_in
from loopfuse.core.config.validation import keys_of, validate

DEFAULT = "default"
PATH_SUFFIX = "File"  # a plugin's key that ends so holds a path, which starts at the folder of its file

# These say who an account is without being enough to log in, so a plugin need not call them credentials.
_IDENTITY_KEYS = ("userId", "deviceId", "botUser")
SECRET_KEY = re.compile("token|secret|password|key", re.IGNORECASE)


class AccountConfig:
    """One account of a served channel. Building it reads no secret file and validates nothing."""

    def __init__(self, channel: Channel, account: str, secrets: Secrets) -> None:
        self.channel = channel.name
        self.id = account
        self.enabled = channel.switched_off(account) is None
        self.named_rooms = tuple(
            dict.fromkeys(entry.name for entry in channel.entries(account) if entry.name)
        )
        self._shape = channel.shape
        self._secrets = secrets
        self._path = channel.sections(account)[0].level.path
        self._written: dict[str, Any] = {}
        self._paths: dict[str, KeyPath] = {}
        personal = (*channel.shape.credential_keys, *_IDENTITY_KEYS)
        for section in reversed(channel.sections(account)):
            # Credentials at channel level are the default account's. Lent out, one bot would run twice.
            borrowed = section is channel.section and account != DEFAULT
            for key, value in section.own_keys.items():
                if value not in (None, "") and not (borrowed and key in personal):
                    self._written[key] = value
                    self._paths[key] = (*section.level.path, key)
        self._variables = {
            key: variable
            for key, variable in channel.shape.environment(account).items()
            if key not in self._written and secrets.variable(variable)
        }

    def __repr__(self) -> str:
        return f"AccountConfig(channel={self.channel!r}, id={self.id!r}, enabled={self.enabled})"

    @property
    def configured(self) -> Mapping[str, Any]:
        """The plugin's keys, with the variables that are set filled in. Holds secrets: never log it."""
        unreported = Problems(self._secrets.document.file_of)
        written = self._secrets.resolve(self._written, (), unreported, references=False)
        supplied = {key: self._secrets.variable(variable) for key, variable in self._variables.items()}
        return MappingProxyType({**written, **supplied})

    @property
    def lacks_credentials(self) -> bool:
        """True is no error in itself: a config for the guard alone names accounts only to give them limits."""
        keys = self._shape.credential_keys
        return bool(keys) and not any(key in self._written or key in self._variables for key in keys)

    def settings(self) -> BaseModel:
        """The plugin's validated settings, with secrets read now. Raises `ConfigError`."""
        model = self._shape.settings or Block
        problems = Problems(self._secrets.document.file_of)
        values = dict(self.configured)
        for key in self._written:
            if key in keys_of(model):
                values[key] = self._secrets.resolve(self._written[key], self._paths[key], problems)
        hide = [
            value
            for key, value in values.items()
            if isinstance(value, str)
            and value
            and (SECRET_KEY.search(key) or value != self._written.get(key))
        ]
        for key, path in self._paths.items():
            file = self._secrets.document.file_of(path)
            if key.endswith(PATH_SUFFIX) and file and isinstance(values[key], str):
                values[key] = os.path.join(file.parent, os.path.expanduser(values[key]))
        settings = validate(model, values, self._path, problems, paths=self._paths, hide=hide)
        problems.raise_errors()
        assert settings is not None
        return settings

    def _credentials(self) -> Iterator[Any]:
        """Each credential's value and the variables it comes from."""
        configured = self.configured
        for key in self._shape.credential_keys:
            if key in configured:
                yield configured[key]
                yield from variables_in(self._written.get(key))
                if key in self._variables:
                    yield self._variables[key]


def accounts_of(channel: Channel, secrets: Secrets) -> list[AccountConfig]:
    named = [AccountConfig(channel, account, secrets) for account in channel.accounts if account != DEFAULT]
    default = AccountConfig(channel, DEFAULT, secrets)
    return [default, *named] if _exists(default, named, channel) else named


def account_names(channel: Channel, secrets: Secrets) -> tuple[str, ...]:
    """Those without credentials too: a config for the guard alone has none."""
    names = dict.fromkeys((*(account.id for account in accounts_of(channel, secrets)), *channel.accounts))
    return tuple(names) or (DEFAULT,)


def _exists(default: AccountConfig, named: list[AccountConfig], channel: Channel) -> bool:
    keys = channel.shape.credential_keys
    if not keys:
        return DEFAULT in channel.accounts or not named
    if any(key in default._written for key in keys):
        return True
    # The usual variable may be exported only because a named account refers to it.
    taken = [credential for account in named for credential in account._credentials()]
    supplied = list(default._credentials())
    return bool(supplied) and not any(credential in taken for credential in supplied)
