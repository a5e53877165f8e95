"""What a channel author imports."""

from loopfuse.core.facts import Facts
from loopfuse.core.reply import SendError
from loopfuse.core.shape import Rooms
from loopfuse.sdk.channel import (
    Account,
    AccountError,
    Channel,
    HttpRequest,
    HttpResponse,
    Outgoing,
    ProtectError,
    RetryError,
    Settings,
    Transport,
)
from loopfuse.sdk.gate import Gate

__all__ = [
    "Account",
    "AccountError",
    "Channel",
    "Facts",
    "Gate",
    "HttpRequest",
    "HttpResponse",
    "Outgoing",
    "ProtectError",
    "RetryError",
    "Rooms",
    "SendError",
    "Settings",
    "Transport",
]
