"""A nio client that fails instead of spinning, and whose errors hold no text or secret."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any

import aiohttp
import nio  # type: ignore[import-untyped]

from loopfuse.channels.matrix.settings import MatrixSettings
from loopfuse.sdk import RetryError

_RATE_LIMIT_WAITS = 10


class HomeserverError(RetryError):
    """A request failed. `status` is the HTTP status and `code` the Matrix error code, where there are any."""

    def __init__(self, text: str, status: int | None = None, code: str | None = None, *, temporary: bool):
        super().__init__(text)
        self.status = status
        self.code = code
        self.temporary = temporary


def new_client(settings: MatrixSettings) -> nio.AsyncClient:
    config = nio.AsyncClientConfig(
        max_timeouts=0,  # reconnecting is the supervisor's job, and it tells the operator
        max_limit_exceeded=_RATE_LIMIT_WAITS,
        encryption_enabled=nio.crypto.ENCRYPTION_ENABLED and settings.encryption is not False,
    )
    return nio.AsyncClient(settings.homeserver, settings.user_id or "", config=config)


async def call(request: Awaitable[Any]) -> Any:
    """Await a request of nio's, which returns some failures and raises others.

    Only the kind of failure is kept: the texts of nio, aiohttp and the server can quote events and headers.
    """
    try:
        response = await request
    except (aiohttp.ClientError, OSError) as error:
        raise HomeserverError(
            f"no answer from the homeserver ({type(error).__name__})", temporary=True
        ) from None
    except Exception as error:
        raise HomeserverError(f"matrix-nio raised {type(error).__name__}", temporary=False) from None
    if not isinstance(response, nio.ErrorResponse):
        return response
    status, code = response.transport_response.status, response.status_code
    detail = repr(code) if code else "without a Matrix error code; if that lasts, check the homeserver URL"
    # A 401 passes once the account has logged in again, or else the account stops.
    temporary = status in (401, 408, 429) or status >= 500
    raise HomeserverError(
        f"the homeserver answered HTTP {status} {detail}", status, code, temporary=temporary
    )
