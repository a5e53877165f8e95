"""`/metrics`, for Prometheus. A message pays for one dict entry, and a scrape reads only totals."""

from __future__ import annotations

import collections
import itertools
import re
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar, cast

from aiohttp import web
from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from loopfuse.core.facts import Facts
from loopfuse.core.verdict import Reason, Trip, Verdict
from loopfuse.gateway.methods import Caller
from loopfuse.sdk.account import AccountState

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

# Callers of the hooks choose the channel's name, so only this many unconfigured names become labels.
MAX_UNCONFIGURED_CHANNELS = 32
OTHER_CHANNELS = "(other)"
_CHANNEL_NAME = re.compile(r"[\w.-]{1,40}", re.ASCII)

_TRIP_REASONS = (Reason.PAIR_WINDOW, Reason.BOT_TURNS, Reason.STALE_TURNS, Reason.FEED_CHECK)
_RESPONDER_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120)

KeyT = TypeVar("KeyT", str, tuple[str, ...])


class _Channel:
    __slots__ = ("label", "trips", "verdicts")

    def __init__(self, label: str) -> None:
        self.label = label
        self.verdicts: dict[tuple[Reason, bool, bool], int] = collections.defaultdict(int)
        # From zero, because Prometheus sees no increase in a series that begins at 1.
        self.trips = collections.Counter(dict.fromkeys(itertools.product(_TRIP_REASONS, (False, True)), 0))


class Metrics:
    """A host program may add collectors of its own to `registry`."""

    def __init__(self, service: Service) -> None:
        self.registry = CollectorRegistry()
        self._service = service
        self._channels = {OTHER_CHANNELS: _Channel(OTHER_CHANNELS)}
        self._unconfigured = 0
        self._lock = threading.RLock()  # trips come from any thread
        self._responder_seconds = Histogram(
            "loopfuse_responder_seconds",
            "Time that responders took to answer, stay silent or fail.",
            ("channel", "outcome"),
            buckets=_RESPONDER_SECONDS,
            registry=self.registry,
        )
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        service.verdict_watchers.append(self._count_verdict)
        service.dispatcher.responder_watchers.append(self._time_responder)
        service.guard.on_trip(self._count_trip)
        service.server.add_route("/metrics", self._serve)

    def collect(self) -> Iterator[Metric]:
        service = self._service
        with self._lock:
            for name in service.config.channels():
                self._channel(name)
            channels = list(self._channels.values())
            trips: dict[tuple[str, ...], int] = {
                (channel.label, reason.value, "true" if dry_run else "false"): count
                for channel in channels
                for (reason, dry_run), count in channel.trips.items()
            }
        verdicts: dict[tuple[str, ...], int] = {
            (channel.label, reason.value, _verdict_label(allowed, dry_run)): count
            for channel in channels
            for (reason, allowed, dry_run), count in channel.verdicts.copy().items()
        }
        states = collections.Counter((each.channel, each.state) for each in service.supervisor.health())
        accounts: dict[tuple[str, ...], int] = {
            (name, state.value): states[name, state] for name, _ in states for state in AccountState
        }
        sizes = service.guard.sizes() | service.limiters.sizes()
        yield _family("verdicts_total", "Messages that the guard judged.", "channel reason verdict", verdicts)
        yield _family("trips_total", "Stops that began.", "channel reason dry_run", trips)
        yield _family("refusals_total", "Requests that were refused.", "limiter", service.limiters.refusals)
        yield _family("alerts_total", "Trips meant for the alert URL.", "outcome", service.alerts.counts)
        yield _family("table_entries", "Entries in this process's tables.", "table", sizes)
        yield _family("accounts", "Accounts in each state.", "channel state", accounts)

    async def _serve(self, request: web.BaseRequest, caller: Caller) -> web.StreamResponse:
        return await make_aiohttp_handler(self.registry)(cast(web.Request, request))

    def _count_verdict(self, facts: Facts, verdict: Verdict) -> None:
        channel = self._channels.get(facts.channel) or self._channel(facts.channel)
        channel.verdicts[verdict.reason, verdict.allowed, verdict.dry_run] += 1

    def _count_trip(self, trip: Trip) -> None:
        with self._lock:
            self._channel(trip.channel).trips[trip.reason, trip.dry_run] += 1

    def _time_responder(self, facts: Facts, seconds: float, failed: bool) -> None:
        label = self._channel(facts.channel).label
        self._responder_seconds.labels(label, "failed" if failed else "ok").observe(seconds)

    def _channel(self, name: str) -> _Channel:
        with self._lock:
            if name not in self._channels:
                if name not in self._service.config.channels():
                    if self._unconfigured >= MAX_UNCONFIGURED_CHANNELS or not _CHANNEL_NAME.fullmatch(name):
                        return self._channels[OTHER_CHANNELS]
                    self._unconfigured += 1
                self._channels[name] = _Channel(name)
            return self._channels[name]


def _verdict_label(allowed: bool, dry_run: bool) -> str:
    return "dry_run" if dry_run else "allowed" if allowed else "suppressed"


def _family(name: str, meaning: str, labels: str, values: Mapping[KeyT, int]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"loopfuse_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        family.add_metric([key] if isinstance(key, str) else key, value)
    return family
