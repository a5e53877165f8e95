"""Calls to Slack's Web API, with failures that are safe to log."""

from __future__ import annotations

import re
from collections.abc import Awaitable
from dataclasses import dataclass

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_async_handlers import (
    AsyncConnectionErrorRetryHandler,
    AsyncRateLimitErrorRetryHandler,
)
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from loopfuse.channels.slack.settings import SlackSettings
from loopfuse.sdk import AccountError, RetryError

_RATE_LIMIT_RETRIES, _CONNECT_RETRIES = 20, 3
_TEMPORARY = frozenset(
    {"fatal_error", "internal_error", "ratelimited", "request_timeout", "service_unavailable"}
)


class RefusedError(Exception):
    """Slack said no, and would again. The text is its error code."""


@dataclass(frozen=True, slots=True)
class Identity:
    user: str
    bot_id: str | None
    team: str | None


def new_client(settings: SlackSettings) -> AsyncWebClient:
    return AsyncWebClient(
        token=settings.bot_token.get_secret_value(),
        base_url=settings.api_url,
        # Slack has no idempotency key, so only a request that it cannot have acted on is repeated.
        # The SDK's default also repeats one whose answer was lost, which posts twice.
        retry_handlers=[
            AsyncRateLimitErrorRetryHandler(_RATE_LIMIT_RETRIES),
            AsyncConnectionErrorRetryHandler(_CONNECT_RETRIES, error_types=[aiohttp.ClientConnectorError]),
        ],
    )


async def call(request: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    """Raises `RefusedError` or `RetryError`. The SDK's own errors quote the whole response."""
    try:
        return await request
    except SlackApiError as error:
        data = getattr(error.response, "data", None)
        code = data.get("error") if isinstance(data, dict) else None
        if not (isinstance(code, str) and re.fullmatch(r"\w{1,80}", code)):
            raise RetryError("Slack's API gave no usable answer") from None
        if code in _TEMPORARY:
            raise RetryError(f"Slack answered {code}") from None
        raise RefusedError(code) from None
    except (aiohttp.ClientError, OSError) as error:
        raise RetryError(f"no answer from Slack ({type(error).__name__})") from None


async def log_in(client: AsyncWebClient) -> Identity:
    try:
        found = await call(client.auth_test())
    except RefusedError as error:
        fix = "copy the Bot User OAuth Token again, or reinstall the app"
        raise AccountError(f"Slack rejected botToken ({error}); {fix}") from None
    if found.get("is_enterprise_install"):
        raise AccountError(
            "the app is installed across an Enterprise Grid organisation, where a room or user allowed in "
            "one workspace would be allowed in all; install it in a single workspace"
        )
    return Identity(str(found["user_id"]), found.get("bot_id"), found.get("team_id"))
