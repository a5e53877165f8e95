"""Which account of a config a protected bot is, and which of its settings cannot apply."""

from __future__ import annotations

import logging
import re

from loopfuse.core.config import Config
from loopfuse.core.config.accounts import DEFAULT
from loopfuse.core.config.channels import Channel
from loopfuse.core.config.problems import dotted
from loopfuse.core.config.spelling import nearest
from loopfuse.sdk.channel import ProtectError

log = logging.getLogger("loopfuse.protect")

_LIKENESS = 0.83


def choose_account(config: Config, channel_name: str, asked: str | None) -> str:
    """The bot's account. Warns of settings that it will not get, and raises `ProtectError` for a typo."""
    # As written: `Config.accounts()` also has a default account whenever the bot's token is in the environment.
    channel = config.channel(channel_name)
    if channel is None:
        return DEFAULT if asked is None else asked
    if asked is None:
        asked = _default_account(config, channel)
    written = _written_accounts(channel)
    if asked is None:
        account = written[0] if len(written) == 1 else DEFAULT
        known = written
    else:
        account = asked
        known = [*dict.fromkeys((*config.account_names(channel.name), *channel.named_accounts()))]
    if channel.named_accounts() and known and account not in known:
        _report_unknown(channel, account, known, was_asked=asked is not None)
    _warn_of_named_rooms(config, channel, account)
    return account


def _written_accounts(channel: Channel) -> list[str]:
    has_default = any(channel.section.own_keys.get(key) for key in channel.shape.credential_keys)
    return [*dict.fromkeys((*[DEFAULT] * has_default, *channel.accounts))]


def _default_account(config: Config, channel: Channel) -> str | None:
    if not (written := channel.section.own_keys.get("defaultAccount")):
        return None
    return config.resolve_secret(written, f"channels.{channel.name}.defaultAccount")  # it may be `${NAME}`


def _report_unknown(channel: Channel, account: str, known: list[str], *, was_asked: bool) -> None:
    """Only a near miss is refused, since bots may share a config that has settings for some of them."""
    place, names = dotted(("channels", channel.name)), ", ".join(map(repr, known))
    problem = f"{place} has no account {account!r}, only {names}"
    # "worker2" beside "worker1" is another bot.
    others = tuple(name for name in known if _unnumbered(name) != _unnumbered(account))
    if was_asked and (meant := nearest(account, others, _LIKENESS)):
        raise ProtectError(
            f"{problem}; write {meant!r} in account= or defaultAccount, or if this is another bot, "
            f"give {account!r} an entry in {place}.accounts"
        )
    log.warning("%s, so this bot gets no account's settings; if it is one of them, pass account=", problem)


def _unnumbered(name: str) -> str:
    return re.sub(r"[-_]?\d+", "", name)


def _warn_of_named_rooms(config: Config, channel: Channel, account: str) -> None:
    places = [f"{dotted(entry.level.path)}: " for entry in channel.entries(account) if entry.name]
    for line in config.unmatched:
        if any(place in line for place in places):
            log.warning("%s. protect() looks up no names: key the entry by id, or it will not apply", line)
