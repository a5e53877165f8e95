"""Says why a call to Discord failed. The library's own texts may quote a message, so they are not used."""

from __future__ import annotations

import aiohttp
import discord

from loopfuse.sdk import AccountError, RetryError

FAILURES = (discord.DiscordException, aiohttp.ClientError, OSError)

_BAD_TOKEN = "Discord rejected the token; reset it on the Bot page of the Developer Portal, and set token"
_NO_INTENT = (
    "Discord refused the Message Content intent; switch it on at the Bot page of the Developer Portal, "
    "or set intents: {messageContent: false}"
)
_CLOSE_CODES = {
    4004: _BAD_TOKEN,
    4011: "the bot is in too many guilds for one connection; use protect() on an AutoShardedBot",
}
_ERROR_CODES = {
    10003: "the channel no longer exists",
    50001: "the bot lacks the View Channel permission there",
    50007: "that user takes no direct messages from the bot",
    50013: "the bot lacks the Send Messages permission there, or Send Messages in Threads",
}


def is_temporary(error: Exception) -> bool:
    if isinstance(error, discord.HTTPException):
        return error.status == 429 or error.status >= 500
    return not isinstance(error, discord.DiscordException)


def describe(error: Exception) -> str:
    if isinstance(error, discord.LoginFailure):
        return _BAD_TOKEN
    if isinstance(error, discord.PrivilegedIntentsRequired):
        return _NO_INTENT
    if isinstance(error, discord.ConnectionClosed):
        return _CLOSE_CODES.get(error.code, f"Discord closed the connection with code {error.code}")
    if isinstance(error, discord.HTTPException):
        return _ERROR_CODES.get(error.code, f"Discord answered HTTP {error.status}, error code {error.code}")
    return f"cannot reach Discord ({type(error).__name__})"


def ending(error: Exception) -> AccountError | RetryError:
    """What a failed connection means for its account."""
    # discord.py reconnects by itself after every close code that allows it.
    final = discord.LoginFailure | discord.PrivilegedIntentsRequired | discord.ConnectionClosed
    return (AccountError if isinstance(error, final) else RetryError)(describe(error))
