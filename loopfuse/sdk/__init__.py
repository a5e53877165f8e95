"""What a channel author imports."""

from loopfuse.core.facts import Facts
from loopfuse.core.reply import SendError
from loopfuse.core.shape import Rooms
from loopfuse.sdk.channel import (
    Account,
    AccountError,
    Channel,
    Outgoing,
    RetryError,
    Settings,
    Transport,
)

__all__ = [
    "Account",
    "AccountError",
    "Channel",
    "Facts",
    "Outgoing",
    "RetryError",
    "Rooms",
    "SendError",
    "Settings",
    "Transport",
]
