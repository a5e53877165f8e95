"""The contract between loopfuse and a channel plugin."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar, cast

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from loopfuse.core.facts import Facts
from loopfuse.core.shape import Rooms

if TYPE_CHECKING:
    from loopfuse.sdk.exports import ExportReader
    from loopfuse.sdk.gate import Gate


class Settings(BaseModel):
    """Base for a channel's own config keys. Fields are snake_case here and camelCase in the file.

    Declare secrets as `pydantic.SecretStr`. References and `${NAME}` are resolved before validation.
    """

    model_config = ConfigDict(alias_generator=to_camel, frozen=True, hide_input_in_errors=True)


SettingsT = TypeVar("SettingsT", bound=Settings)
SettingsT_co = TypeVar("SettingsT_co", bound=Settings, covariant=True)


class AccountError(Exception):
    """Retrying cannot help, as with a bad token: the account stops, and this message is shown.

    Name the cause and the fix, and never the secret.
    """


class RetryError(Exception):
    """The connection failed, and may work later. Unlike other errors' text, this one's is logged."""


class ProtectError(Exception):
    """`protect()` cannot guard this bot, for example because a hook that it needs is gone."""


@dataclass(frozen=True, slots=True)
class HttpRequest:
    """A POST to an account's path. Nothing in it has been verified."""

    headers: Mapping[str, str] = field(repr=False)  # names in lower case
    body: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class HttpResponse:
    status: int = 200
    body: bytes = b""
    content_type: str = "text/plain; charset=utf-8"


HttpHandler = Callable[[HttpRequest], Awaitable[HttpResponse]]


@dataclass(frozen=True, slots=True)
class Outgoing:
    """One message to post, already within the channel's size limit."""

    to: Facts  # the message it answers, which gives the conversation and thread
    text: str = field(repr=False)  # plain text: escape it so that it pings nobody
    mentions: tuple[str, ...]  # user ids to ping; only on a reply's first part
    key: str  # the same on a retry and different otherwise, for the platform's idempotency key


class Account(Protocol[SettingsT_co]):
    """One configured account: all that a transport gets from loopfuse. It outlives reconnects."""

    @property
    def channel(self) -> str: ...

    @property
    def id(self) -> str: ...

    @property
    def settings(self) -> SettingsT_co: ...

    @property
    def state_dir(self) -> Path:
        """A folder for this account that only its owner can read, created on first use."""

    @property
    def named_rooms(self) -> Sequence[str]:
        """Room keys in the config that are names, not ids."""

    def room_resolved(self, name: str, conversation: str) -> None:
        """Say which conversation one of `named_rooms` is, before any message from it is received."""

    def connected(self, user_id: str) -> None:
        """Say that the account is logged in, as whom, and hears messages from now on."""

    def disconnected(self, problem: str) -> None:
        """Say that the link is down while `run` goes on, as the library mends it. Call `connected` after.

        A gap of under two seconds, such as a routine renewal, shows neither in the health nor in the log.
        """

    def warn(self, problem: str, *, once: bool = False) -> None:
        """Log `problem` after the account's name. Quote ids with `!r`, and keep secrets and text out."""

    def listen(self, path: str, handler: HttpHandler) -> AbstractAsyncContextManager[None]:
        """Take POSTs to `path` on the shared listener while inside. Raises `AccountError` if it is taken."""

    async def receive(self, facts: Facts) -> None:
        """Hand over a message, the account's own too. Never raises, and does not wait for the answer."""


class Transport(ABC):
    """One account's link to the platform. It is built once, so it can keep its place across reconnects."""

    @abstractmethod
    async def run(self) -> None:
        """Connect and receive until cancelled.

        Raise `AccountError` to stop for good. After any other end, `run` is called again with backoff.
        """

    @abstractmethod
    async def send(self, message: Outgoing) -> str | None:
        """Post one message and return its id, as `Facts.id` would give it."""

    async def close(self) -> None:  # noqa: B027 - a transport may hold nothing
        """Free what the transport holds. Called once, after the last `run` and `send`."""


class Channel(ABC, Generic[SettingsT]):
    """The half of a plugin that needs no platform library. Its entry point's name is the channel's name."""

    settings: type[SettingsT]
    rooms: ClassVar[Rooms] = Rooms()
    credential_keys: ClassVar[tuple[str, ...]] = ()  # any of these at channel level makes a default account
    requires: ClassVar[tuple[str, ...]] = ()  # modules that the transport imports
    extra: ClassVar[str | None] = None  # the extra of the plugin's package that installs them
    max_message_size: ClassVar[int] = 4000  # as `measure` counts
    open_by_default: ClassVar[bool] = False  # True only where no stranger can reach the bot
    identifies_bots: ClassVar[bool] = True  # False keeps the channel outside the guard
    bot_types: ClassVar[tuple[str, ...]] = ()  # what `protect` takes, each as "module:Class"
    export_reader: ClassVar[type[ExportReader] | None] = None  # for `loopfuse replay`

    def __init_subclass__(cls, **options: Any) -> None:
        """A plugin that lists `bot_types` may be for `protect()` alone, with no transport and no settings."""
        super().__init_subclass__(**options)
        if cls.bot_types and cls.transport is Channel.transport:
            cls.transport = _no_transport  # type: ignore[method-assign]
            cls.settings = getattr(cls, "settings", cast("type[SettingsT]", Settings))

    @abstractmethod
    def transport(self, account: Account[SettingsT]) -> Transport:
        """Build the account's transport. Import the platform's library here, not at module level."""

    def protect(self, bot: Any, gate: Gate) -> None:
        """Put `gate` before every handler of a bot that is one of `bot_types`, and tell it of the bot's posts.

        Check every private hook first and raise `ProtectError` if one is gone, leaving the bot as it was.
        """
        raise ProtectError(f"{type(self).__name__} lists bot_types but does not implement protect()")

    def environment(self, account: str) -> Mapping[str, str]:
        """Config key -> the environment variable that supplies it when the config does not."""
        return {}

    def user_id(self, configured: Mapping[str, object]) -> str | None:
        """An account's user id if its config keys state it, so that it is a known bot before it logs in."""
        return None

    def measure(self, text: str) -> int:
        """The size of `text` as the platform counts it, after any escaping."""
        return len(text)

    def measure_mention(self, user_id: str) -> int:
        """The room that pinging `user_id` takes in a message. The default allows for `<@id> `."""
        return self.measure(user_id) + 4


def _no_transport(self: Channel[Any], account: Account[Any]) -> Transport:
    raise AccountError("its plugin has no transport, so it works only with loopfuse.protect()")
