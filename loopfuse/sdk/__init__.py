"""What a channel author imports."""

from loopfuse.core.facts import Facts
from loopfuse.core.latest import Latest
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
from loopfuse.sdk.exports import BrokenRecord, Export, ExportFile, ExportReader, required
from loopfuse.sdk.gate import Gate
from loopfuse.sdk.retrying import TemporarySendError, retry_send

__all__ = [
    "Account",
    "AccountError",
    "BrokenRecord",
    "Channel",
    "Export",
    "ExportFile",
    "ExportReader",
    "Facts",
    "Gate",
    "HttpRequest",
    "HttpResponse",
    "Latest",
    "Outgoing",
    "ProtectError",
    "RetryError",
    "Rooms",
    "SendError",
    "Settings",
    "TemporarySendError",
    "Transport",
    "required",
    "retry_send",
]
