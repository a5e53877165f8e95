"""Calling the code that answers a message: a Python callable, or an HTTP endpoint."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import dataclasses
import inspect
import json
import pkgutil
import sys
import threading
from typing import TYPE_CHECKING, cast

from loopfuse.core import faults
from loopfuse.core.facts import Facts
from loopfuse.core.policy import ResponderSpec
from loopfuse.core.reply import Reply, Responder

if TYPE_CHECKING:
    import aiohttp

MAX_RESPONSE_BYTES = 1 << 20
DEFAULT_TIMEOUT_SECONDS = ResponderSpec().timeout_seconds


class ResponderError(Exception):
    """A responder could not be loaded or gave no usable answer. The text is safe to log."""

    def __init__(self, message: str, cause: BaseException | None = None) -> None:
        super().__init__(message)
        self.cause = cause  # not chained, so that its text is printed only on request


class Responders:
    """Turns `responder` blocks into callables, and holds the HTTP session that they share."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    def load(self, spec: ResponderSpec) -> Responder:
        if spec.callable is not None:
            return _import_callable(spec.callable, spec.folder)

        async def post(facts: Facts) -> Reply | None:
            return await self._post(spec, facts)

        return post

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None

    async def _post(self, spec: ResponderSpec, facts: Facts) -> Reply | None:
        import aiohttp

        if self._session is None:
            # `ask` sets the deadline, and the dispatcher bounds how many run at once.
            self._session = aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(),
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        body = bytearray()
        try:
            # A redirect would carry the message and the headers to a place that nobody configured.
            async with self._session.post(
                str(spec.url), json=dataclasses.asdict(facts), headers=spec.headers, allow_redirects=False
            ) as response:
                if not 200 <= response.status < 300:
                    raise ResponderError(f"its URL answered with status {response.status}")
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_RESPONSE_BYTES:
                        raise ResponderError(f"its answer is over {MAX_RESPONSE_BYTES:,} bytes")
        except aiohttp.ClientError as error:
            raise ResponderError(f"its URL could not be reached ({type(error).__name__})") from None
        return _parse_reply(body) if body else None


async def ask(responder: Responder, facts: Facts, timeout_seconds: float) -> Reply | None:
    """The responder's answer, or None for silence. Any failure is a `ResponderError`."""
    # In a task of its own, so that a cancellation that leaks from the responder is not taken for ours.
    call = asyncio.create_task(_call(responder, facts))
    try:
        done, _ = await asyncio.wait([call], timeout=timeout_seconds)
    finally:
        call.cancel()
    if not done:
        raise ResponderError(f"it gave no answer in {timeout_seconds:g} s (responder.timeoutSeconds)")
    answer = call.result()
    if isinstance(answer, ResponderError):
        raise answer
    if isinstance(answer, str):
        answer = Reply(answer)
    if not isinstance(answer, Reply | None):
        raise ResponderError(f"it returned {type(answer).__name__}; return a string, a Reply or None")
    return answer if answer is not None and answer.text.strip() else None


async def _call(responder: Responder, facts: Facts) -> object:
    try:
        is_async = inspect.iscoroutinefunction(responder)
        answer = responder(facts) if is_async else await _in_thread(responder, facts)
        return await answer if inspect.isawaitable(answer) else answer
    except ResponderError as error:
        return error
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        return ResponderError(f"it raised {faults.describe(error)}", error)


async def _in_thread(responder: Responder, facts: Facts) -> object:
    # A thread cannot be cancelled. In a pool, hung responders would starve the others and block exit.
    future: concurrent.futures.Future[object] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(responder(facts))
        except BaseException as error:
            future.set_exception(ResponderError(f"it raised {faults.describe(error)}", error))

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(call,), name="loopfuse-responder", daemon=True).start()
    return await asyncio.wrap_future(future)


def _import_callable(name: str, folder: str | None) -> Responder:
    # Last on the path, so that a file beside the config cannot shadow a library.
    if folder is not None and folder not in sys.path:
        sys.path.append(folder)
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, SyntaxError) as error:
        module = sys.modules.get(name.partition(":")[0])
        advice = "Install its module, or put it beside the config file"
        if module is not None:
            advice = f"The module of that name is {getattr(module, '__file__', 'built in')}"
        raise ResponderError(f"responder {name!r} could not be loaded: {error}. {advice}") from None
    except (Exception, SystemExit) as error:
        raise ResponderError(f"importing responder {name!r} raised {faults.describe(error)}", error) from None
    if not callable(found):
        raise ResponderError(f"responder {name!r} is a {type(found).__name__}; name a function")
    return cast(Responder, found)


def _parse_reply(body: bytearray) -> Reply | None:
    try:
        answer = json.loads(body)
        if answer is None or answer == {} or answer["text"] is None:
            return None
        return Reply(answer["text"], answer.get("mentions") or ())
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ResponderError('its answer is not JSON of the form {"text": "...", "mentions": []}') from None
