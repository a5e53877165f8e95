"""A python-telegram-bot client whose errors and log records hold no token."""

from __future__ import annotations

import logging
from datetime import timedelta
from typing import Any

import httpx
from telegram import Bot, error
from telegram.request import HTTPXRequest

from loopfuse.channels.telegram.settings import TelegramSettings
from loopfuse.sdk import AccountError

_TIMEOUT_SECONDS = 30
_UPDATE_KINDS = ("message", "edited_message", "channel_post", "edited_channel_post")
_LOGGERS_OF_URLS = ("httpx", "telegram.Bot")
# Telegram's own descriptions can quote a message, so only these parts of them are repeated.
_KNOWN_REFUSALS = (
    "chat not found",
    "thread not found",
    "topic_closed",
    "not enough rights",
    "blocked by the user",
    "was kicked",
    "not a member",
    "message is too long",
)


class _TokenFilter(logging.Filter):
    """Every URL of the Bot API holds the token, and httpx logs each at INFO."""

    def __init__(self, token: str) -> None:
        super().__init__()
        self._secret = token.partition(":")[2]

    def filter(self, record: logging.LogRecord) -> bool:
        if f":{self._secret}" in (text := record.getMessage()):
            record.msg, record.args = text.replace(f":{self._secret}", ":***"), None
        return True


class Client(Bot):
    def __init__(self, settings: TelegramSettings) -> None:
        token = settings.token()
        self._connections = (_connections(settings), _connections(settings))
        self._token_filter = _TokenFilter(token)
        for name in _LOGGERS_OF_URLS:
            logging.getLogger(name).addFilter(self._token_filter)
        root = settings.api_root
        super().__init__(token, f"{root}/bot", f"{root}/file/bot", *self._connections)

    async def raw_updates(self, offset: int | None, wait_seconds: int) -> Any:
        """As JSON. get_updates() loses a whole batch to one update that it cannot parse, and logs it all."""
        asked = {"offset": offset, "timeout": wait_seconds, "allowed_updates": _UPDATE_KINDS}
        return await self._post("getUpdates", asked, read_timeout=wait_seconds + _TIMEOUT_SECONDS)

    async def post_message(self, content: dict[str, Any]) -> str | None:
        posted = await self._post("sendMessage", dict(content))
        return str(posted["message_id"]) if posted["message_id"] else None

    async def disconnect(self) -> None:
        for connections in self._connections:
            await connections.shutdown()
        for name in _LOGGERS_OF_URLS:
            logging.getLogger(name).removeFilter(self._token_filter)


def _connections(settings: TelegramSettings) -> HTTPXRequest:
    proxy = settings.proxy.get_secret_value().strip() if settings.proxy else None
    try:
        return HTTPXRequest(proxy=proxy, read_timeout=_TIMEOUT_SECONDS, write_timeout=_TIMEOUT_SECONDS)
    except (ValueError, RuntimeError, httpx.InvalidURL):
        raise AccountError(
            'cannot use the proxy: write an http:// URL, or for socks5:// run pip install "httpx[socks]"'
        ) from None


def seconds_to_wait(limit: error.RetryAfter) -> float:
    wait = limit.retry_after
    return wait.total_seconds() if isinstance(wait, timedelta) else wait


def was_never_sent(failure: error.TelegramError) -> bool:
    return isinstance(failure.__cause__, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)


def explain(failure: error.TelegramError) -> str:
    """Why a request failed, in words that are safe to log."""
    if isinstance(failure, error.InvalidToken):
        return "Telegram rejected the bot token: it is wrong or revoked; get a new one from BotFather"
    if isinstance(failure, error.ChatMigrated):
        return f"the group became a supergroup; list its new id, {failure.new_chat_id!r}, under groups"
    if isinstance(failure, error.Conflict):
        return "another program is polling with this bot's token; stop it, or give each its own bot"
    if isinstance(failure, error.RetryAfter):
        return "Telegram's rate limit did not lift"
    if isinstance(failure.__cause__, httpx.HTTPError):
        return f"no answer from Telegram ({type(failure.__cause__).__name__})"
    known = (refusal for refusal in _KNOWN_REFUSALS if refusal in failure.message.lower())
    return f"Telegram refused the request ({next(known, type(failure).__name__)})"
