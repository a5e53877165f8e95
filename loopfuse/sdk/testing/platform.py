"""What the conformance suite needs from the far side of a plugin: a real server, or a stand-in for one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Protocol

FEATURES = MappingProxyType(
    {
        "bot_flag": "messages say whether a bot wrote them; without it, the suite lists the bot in `bots`",
        "bot_identity": "bots can be told apart; without it, the plugin sets `identifies_bots = False`",
        "credentials": "a login can be refused",
        "direct_messages": "a person can write to the account alone",
        "edits": "a message can be changed",
        "ids": "messages have ids",
        "redelivery": "a message can be made to arrive twice",
        "threads": "a room has threads or topics",
        "timestamps": "messages carry the platform's time",
    }
)
"""What a platform may lack. Name those in `ChannelConformance.lacks`."""


@dataclass(frozen=True, slots=True)
class Posted:
    """A message from the account under test, as the platform took it."""

    text: str  # markup and escapes may stay in
    pinged: Collection[str] = ()  # the user ids that it notifies, and any word for a whole room
    thread: str | None = None
    direct: bool = False


class Platform(Protocol):
    """One fresh room that holds the account under test, a person and another bot. Subclass it for defaults.

    Ids are spelled as in `Facts`. The account is connected before any method is called.
    """

    account: Mapping[str, object]  # the account's config keys: its credentials, and where the server is
    room: str
    user_id: str  # the account under test
    person: str
    bot: str
    pinging_text: str  # would ping the person, and the whole room where that exists, if posted as it is

    bad_credential: Mapping[str, object] = MappingProxyType({})  # laid over `account`; the server refuses it
    parent: str | None = None  # the room's guild or team, where the plugin's `Rooms` has a `parent_key`
    config: Mapping[str, object] = MappingProxyType({})  # top-level blocks, such as `gateway` with a port

    async def say(
        self,
        sender: str,
        text: str,
        *,
        mention: bool = False,
        thread: str | None = None,
        direct: bool = False,
    ) -> str | None:
        """Post as `person` or `bot`, at the real time, and return the message's id.

        `mention` pings the account. Return only once no later message can overtake this one.
        """

    async def posts(self) -> Sequence[Posted]:
        """All that the account has posted, in the room, its threads and direct messages. Oldest first."""

    async def open_thread(self) -> str:
        """Have the person start a thread, without mentioning the account, and return its id."""
        raise NotImplementedError('implement open_thread, or add "threads" to `lacks`')

    async def edit(self, message_id: str, text: str) -> None:
        """Have the person change a message of theirs in the room to `text`, and mention the account in it."""
        raise NotImplementedError('implement edit, or add "edits" to `lacks`')

    async def redeliver(self) -> None:
        """Deliver the message last given to `say` once more, as the platform does after a lost ack."""
        raise NotImplementedError('implement redeliver, or add "redelivery" to `lacks`')
