"""Calls to Google, whose libraries block."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPException
from pathlib import Path
from typing import Any

import httplib2  # type: ignore[import-untyped]
from google.auth.exceptions import GoogleAuthError, RefreshError, TransportError
from google.oauth2.service_account import Credentials
from google_auth_httplib2 import AuthorizedHttp, Request  # type: ignore[import-untyped]
from googleapiclient.discovery import build  # type: ignore[import-untyped]
from googleapiclient.errors import HttpError  # type: ignore[import-untyped]

from loopfuse.channels.googlechat.settings import GoogleChatSettings, parse_key
from loopfuse.sdk import AccountError

_SCOPE = "https://www.googleapis.com/auth/chat.bot"
_TIMEOUT_SECONDS = 10  # Chat waits 30 s for our answer to an event, which may need two calls
_CALLS_AT_ONCE = 16
_MAX_KEY_BYTES = 1 << 16  # a key takes about 2 kB
_HINTS = {
    403: "; check that the Chat API is enabled and that the app is in the space",
    404: "; check that the app is configured in the service account's project and is in the space",
}


class GoogleError(Exception):
    """A failed call, in words that are safe to log."""

    def __init__(self, problem: str, *, temporary: bool, retry_after: float = 0.0) -> None:
        super().__init__(problem)
        self.temporary = temporary
        self.retry_after = retry_after


class Client:
    def __init__(self, settings: GoogleChatSettings) -> None:
        # Always passed on: without them, the library looks for default credentials and a metadata server.
        self._credentials = _credentials(settings)
        service = build(
            "chat",
            "v1",
            credentials=self._credentials,
            static_discovery=True,
            cache_discovery=False,
            client_options={"api_endpoint": settings.api_url},
        )
        # Kept, because making these takes far longer than a call.
        self._spaces = service.spaces()
        self._messages = self._spaces.messages()
        # Not the loop's own pool, where slow calls would hold up other channels.
        self._threads = ThreadPoolExecutor(_CALLS_AT_ONCE, "googlechat")

    async def sign_in(self) -> None:
        await self._call(lambda http: self._credentials.refresh(Request(http)))

    async def space(self, name: str) -> Any:
        return await self._execute(self._spaces.get(name=name))

    async def post(self, space: str, body: dict[str, Any], request_id: str) -> Any:
        # Without the option, Chat ignores the thread.
        option = "REPLY_MESSAGE_FALLBACK_TO_NEW_THREAD" if "thread" in body else None
        return await self._execute(
            self._messages.create(parent=space, body=body, requestId=request_id, messageReplyOption=option)
        )

    async def certificates(self, url: str) -> dict[str, str]:
        response, content = await self._call(lambda http: http.request(url))
        try:
            found = json.loads(content) if response.status == 200 else None
        except ValueError:
            found = None
        if not isinstance(found, dict):
            raise GoogleError(f"{url} gave no certificates (HTTP {response.status})", temporary=True)
        return found

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _execute(self, request: Any) -> Any:
        return await self._call(lambda http: request.execute(http=AuthorizedHttp(self._credentials, http)))

    async def _call(self, work: Callable[[Any], Any]) -> Any:
        def on_own_connection() -> Any:
            # httplib2 is not thread-safe: a shared object hands one call the answer to another.
            with closing(httplib2.Http(timeout=_TIMEOUT_SECONDS)) as http:
                return work(http)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, on_own_connection)
        except HttpError as error:
            raise _api_failure(error.resp) from None
        except RefreshError as error:
            raise _sign_in_failure(error) from None
        except (OSError, HTTPException, httplib2.HttpLib2Error, TransportError) as error:
            raise GoogleError(f"no answer from Google ({type(error).__name__})", temporary=True) from None


def _api_failure(response: Any) -> GoogleError:
    status, wait = response.status, response.get("retry-after", "")
    return GoogleError(
        f"Google Chat answered HTTP {status}{_HINTS.get(status, '')}",
        temporary=status in (408, 429) or status >= 500,
        retry_after=float(wait) if wait.isdecimal() else 0.0,
    )


def _sign_in_failure(error: RefreshError) -> GoogleError:
    answer = error.args[-1]
    code = answer.get("error") if isinstance(answer, dict) else None
    # The library also calls a 502 or a proxy's error page final. Only an OAuth error is about the key.
    if error.retryable or not isinstance(code, str) or not re.fullmatch(r"\w{1,40}", code):
        return GoogleError("Google's token service is failing", temporary=True)
    return GoogleError(
        f"Google rejected the service account key ({code}); check that the key still exists"
        " and that this machine's clock is right",
        temporary=False,
    )


def _credentials(settings: GoogleChatSettings) -> Any:
    if settings.service_account:
        origin, key = "serviceAccount", parse_key(settings.service_account.get_secret_value())
    else:
        # A key pasted in place of its path must not reach the log, so the path is never quoted.
        origin, key = "serviceAccountFile", _read_key(settings.service_account_file or "")
    try:
        return Credentials.from_service_account_info(key, scopes=[_SCOPE])  # type: ignore[no-untyped-call]
    except (ValueError, TypeError, GoogleAuthError):
        raise AccountError(f"the private_key in {origin} is damaged; use the key as downloaded") from None


def _read_key(path: str) -> dict[str, str]:
    try:
        with Path(path).expanduser().open("rb") as file:
            written = file.read(_MAX_KEY_BYTES + 1)
        if len(written) > _MAX_KEY_BYTES:
            raise ValueError(f"is over {_MAX_KEY_BYTES >> 10} kB, so it is no service account key")
        return parse_key(written)
    except OSError as error:
        raise AccountError(
            f"serviceAccountFile cannot be read ({error.strerror}); "
            "in a config file, a relative path starts at its folder"
        ) from None
    except ValueError as error:
        raise AccountError(f"serviceAccountFile {error}") from None
