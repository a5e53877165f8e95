"""What the core knows about one message."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import UnionType

# As seconds this is the year 5138 and as milliseconds 1973, so the two units cannot be confused.
_LATEST_TIMESTAMP = 1e11


# Not frozen: that would triple the cost of building one, which every message pays.
@dataclass(slots=True)
class Facts:
    """One message, as one receiving bot met it. `sender` and `receiver` share one id space."""

    channel: str
    account: str
    conversation: str  # the room; for a thread, its parent room
    sender: str
    receiver: str
    sender_is_bot: bool
    id: str | None = None
    text: str | None = field(default=None, repr=False)  # None when unknown, as in undecrypted events
    thread: str | None = None
    mentioned: bool = False
    timestamp: float | None = None  # the platform's time, in epoch seconds
    parent: str | None = None  # the guild or team
    is_direct: bool = False
    is_edit: bool = False  # a new text for the earlier message `id`

    def __post_init__(self) -> None:
        # One expression for the usual exact types; anything else gets the slower look that names the field.
        if not (
            type(self.channel) is type(self.account) is type(self.conversation) is str
            and type(self.sender) is type(self.receiver) is str
            and type(self.sender_is_bot) is type(self.mentioned) is bool
            and type(self.is_direct) is type(self.is_edit) is bool
            and (self.id is None or type(self.id) is str)
            and (self.text is None or type(self.text) is str)
            and (self.thread is None or type(self.thread) is str)
            and (self.parent is None or type(self.parent) is str)
            and (
                self.timestamp is None
                or (type(self.timestamp) is float and 0.0 <= self.timestamp < _LATEST_TIMESTAMP)
            )
        ):
            self._check_each_field()

    def _check_each_field(self) -> None:
        for name in ("channel", "account", "conversation", "sender", "receiver"):
            self._require(name, str, "a string")
        for name in ("id", "text", "thread", "parent"):
            self._require(name, str | None, "a string or None")
        for name in ("sender_is_bot", "mentioned", "is_direct", "is_edit"):
            self._require(name, bool, "True or False")
        if self.timestamp is None:
            return
        if isinstance(self.timestamp, bool) or not isinstance(self.timestamp, int | float):
            raise TypeError(f"Facts.timestamp must be epoch seconds, not {type(self.timestamp).__name__}")
        if not 0 <= self.timestamp < _LATEST_TIMESTAMP:
            raise ValueError(
                f"Facts.timestamp must be epoch seconds, not {self.timestamp!r}; divide milliseconds by 1000"
            )

    def _require(self, name: str, kind: type | UnionType, wanted: str) -> None:
        value = getattr(self, name)
        if not isinstance(value, kind):
            raise TypeError(f"Facts.{name} must be {wanted}, not {type(value).__name__}")
