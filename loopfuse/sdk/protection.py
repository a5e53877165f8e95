"""`loopfuse.protect`: finds the plugin that knows a bot's library, and has it attach the guard."""

from __future__ import annotations

import contextlib
import pkgutil
import sys
import weakref
from typing import Any

from loopfuse.core import guard as core_guard
from loopfuse.sdk.channel import Channel, ProtectError
from loopfuse.sdk.discovery import installed
from loopfuse.sdk.gate import Gate
from loopfuse.sdk.protected_account import choose_account
from loopfuse.sdk.wiring import ConfigSource, Guard

_protected: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()


def protect(
    bot: object,
    config: ConfigSource | core_guard.Guard = None,
    *,
    account: str | None = None,
    dry_run: bool = False,
) -> core_guard.Guard:
    """Keep suppressed messages from every handler of an existing bot, and return its guard.

    `config` is anything that `Guard` takes, or a `Guard` to share. `account` names the bot in that config.
    Left out, it is the channel's `defaultAccount`, else its only account, else "default".
    With `dry_run`, stops are logged and nothing is suppressed. Raises `ProtectError` if it cannot attach.
    """
    if not isinstance(account, str | None) or not isinstance(dry_run, bool):
        raise TypeError("account must be a string, and dry_run True or False")
    if id(bot) in _protected:
        raise ProtectError("this bot is already protected; keep the guard that the first call returned")
    name, channel = _plugin_for(bot)
    guard = config if isinstance(config, core_guard.Guard) else Guard(config)
    account = choose_account(guard.config, name, account)
    channel.protect(bot, Gate(guard, name, account, dry_run=dry_run))
    with contextlib.suppress(TypeError):  # not every object can be referred to weakly
        _protected[id(bot)] = bot
    return guard


def _plugin_for(bot: object) -> tuple[str, Channel[Any]]:
    known: list[str] = []
    for name in installed.names():
        plugin = installed.get(name)
        if plugin is None or plugin.channel is None:
            continue
        for bot_type in plugin.channel.bot_types:
            known.append(bot_type.replace(":", "."))
            # A bot of that type could not exist unless its module had been imported.
            if bot_type.partition(":")[0] in sys.modules and isinstance(bot, pkgutil.resolve_name(bot_type)):
                return name, plugin.channel
    kind = type(bot)
    raise ProtectError(
        f"no plugin protects a {kind.__module__}.{kind.__qualname__}; pass one of {', '.join(known)}"
    )
