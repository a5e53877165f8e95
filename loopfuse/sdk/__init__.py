"""What a channel author imports."""

from loopfuse.core.facts import Facts
from loopfuse.core.shape import Rooms
from loopfuse.sdk.channel import (
    Account,
    AccountError,
    Channel,
    Outgoing,
    RetryError,
    SendError,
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
