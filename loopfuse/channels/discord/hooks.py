"""The one private part of discord.py that loopfuse uses: its table of gateway event parsers.

Parsers run before the message cache and before every kind of handler. A message that was only kept from
`dispatch` would still be cached, and come back in reaction and delete events.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import discord

from loopfuse.channels.discord.content import Payload, is_from_a_user
from loopfuse.channels.discord.reader import MessageReader
from loopfuse.sdk import Facts, Gate, ProtectError

CREATE, UPDATE = "MESSAGE_CREATE", "MESSAGE_UPDATE"

Parser = Callable[[Payload], None]


def parsers_of(client: discord.Client, problem: type[Exception]) -> dict[str, Parser]:
    """The table, which every socket of the client shares. Raises `problem` if it is gone."""
    parsers = getattr(getattr(client, "_connection", None), "parsers", None)
    if not isinstance(parsers, dict) or not all(callable(parsers.get(name)) for name in (CREATE, UPDATE)):
        raise problem(
            f"discord.py {discord.__version__} has no message parsers in Client._connection.parsers; "
            "install the version that loopfuse's discord extra names"
        )
    return parsers


def protect(client: discord.Client, gate: Gate) -> None:
    # Discord echoes the bot's own posts, so the gate hears of them here too.
    parsers = parsers_of(client, ProtectError)
    reader = MessageReader(client, gate.channel, gate.account)
    parsers[CREATE] = _gated(parsers[CREATE], reader.read, gate)
    parsers[UPDATE] = _gated(parsers[UPDATE], reader.read_update, gate)


def _gated(parse: Parser, read: Callable[[Payload], Facts | None], gate: Gate) -> Parser:
    def parse_if_admitted(payload: Payload) -> None:
        # A thread's id is no conversation, so messages in threads are always read.
        if is_from_a_user(payload) and gate.skips(payload.get("channel_id", ""), None, payload.get("id", "")):
            parse(payload)
        else:
            gate.pass_on(read, payload, partial(parse, payload))

    return parse_if_admitted
