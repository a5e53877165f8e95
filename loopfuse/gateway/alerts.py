"""Tells `gateway.alertUrl` of each trip. The guard only adds to a list, and one task does the posting."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import threading
from functools import partial
from typing import Any

import aiohttp

from loopfuse.core import faults
from loopfuse.core.config import Config, ConfigError
from loopfuse.core.config.blocks import ALERT_URL_RULE
from loopfuse.core.config.keys import is_url
from loopfuse.core.config.problems import located
from loopfuse.core.reply import SendError
from loopfuse.core.verdict import Trip
from loopfuse.gateway.alert_body import alert_body, how_many_fit
from loopfuse.sdk.retrying import TemporarySendError, retry_send

log = logging.getLogger("loopfuse.alerts")

MAX_WAITING = 100
PAUSE_SECONDS = 5.0  # well under the rate at which Slack and Discord refuse a webhook's posts
POST_SECONDS = 10.0
RETRY_SECONDS = 30.0
LAST_POST_SECONDS = 1.5


def alert_url(config: Config) -> str | None:
    """Raises `ConfigError`."""
    if (written := config.gateway.alert_url) is None:
        return None
    url = config.resolve_secret(written, "gateway.alertUrl").strip()
    if not is_url(url, "http", "https"):
        raise ConfigError(located(config.path, ("gateway", "alertUrl"), ALERT_URL_RULE))
    return url


class Alerts:
    def __init__(self) -> None:
        self.url: str | None = None  # a secret
        self.counts = {"sent": 0, "left_out": 0, "failed": 0}  # of trips
        self._waiting: list[Trip] = []  # a trip stays here until its post has ended
        self._left_out = 0  # since the last post that arrived
        self._lock = threading.Lock()
        self._wake, self._closing = asyncio.Event(), asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    def tell(self, trip: Trip) -> None:
        """Call it from any thread. It never waits for the URL."""
        if self.url is None or (task := self._task) is None:
            return
        with self._lock:
            if len(self._waiting) >= MAX_WAITING:
                self._left_out += 1
                self.counts["left_out"] += 1
                return
            self._waiting.append(trip)
        task.get_loop().call_soon_threadsafe(self._wake.set)

    async def close(self, grace_seconds: float) -> None:
        """Give the trips that are waiting one last post."""
        if (task := self._task) is None:
            return
        self._closing.set()
        self._wake.set()
        await asyncio.wait([task], timeout=min(grace_seconds, LAST_POST_SECONDS))
        self._task = None
        task.cancel()
        await asyncio.wait([task])
        if self._waiting:
            log.warning("gateway.alertUrl was not told of %d trip(s) before the stop", len(self._waiting))

    async def _run(self) -> None:
        while self._waiting or not self._closing.is_set():
            if not self._waiting:
                await self._wake.wait()
                self._wake.clear()
                continue
            await self._post_next()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), PAUSE_SECONDS)

    async def _post_next(self) -> None:
        with self._lock:
            trips, left_out = self._waiting.copy(), self._left_out
        named = trips[: how_many_fit(trips)]
        taken = len(trips) if self._closing.is_set() else len(named)
        body = alert_body(named, left_out + taken - len(named))
        try:
            await retry_send(partial(self._post, body), within=RETRY_SECONDS)
            outcome = "sent"
        except Exception as error:
            why = str(error) if isinstance(error, SendError) else faults.describe(error)
            log.error("gateway.alertUrl was not told of %d trip(s): %s", taken, why)
            outcome = "failed"
        with self._lock:
            del self._waiting[:taken]
            self._left_out += -left_out if outcome == "sent" else taken
            self.counts[outcome] += len(named)
            self.counts["left_out"] += taken - len(named)

    async def _post(self, body: dict[str, Any]) -> None:
        # Read for each attempt, so that a retry goes where the config now says.
        if (url := self.url) is None:
            raise SendError("it was removed from the config")
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(POST_SECONDS)) as session,
                session.post(url, json=body, allow_redirects=False) as response,
            ):
                status, wait = response.status, response.headers.get("Retry-After", "")
        except (aiohttp.ClientError, TimeoutError) as error:  # their texts quote the URL
            raise TemporarySendError(f"it could not be reached ({type(error).__name__})") from None
        problem = f"it answered with status {status}"
        if status == 429 or status >= 500:
            raise TemporarySendError(problem, _seconds(wait))
        if status >= 300:
            raise SendError(problem)


def _seconds(retry_after: str) -> float:
    try:
        return float(retry_after)
    except ValueError:
        return 0.0
