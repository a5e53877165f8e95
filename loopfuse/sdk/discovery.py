"""Finds channel plugins by entry point, and imports each only when it is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from typing import Any

from loopfuse.core import faults
from loopfuse.core.shape import ChannelShape, Rooms
from loopfuse.sdk.channel import Channel, Settings

ENTRY_POINT_GROUP = "loopfuse.channels"


@dataclass(frozen=True)
class Plugin:
    """A channel plugin that was found. Exactly one of `channel` and `fault` is set."""

    name: str
    package: str | None = None
    version: str | None = None
    channel: Channel[Any] | None = None
    fault: str | None = None

    @cached_property
    def shape(self) -> ChannelShape | None:
        """All that the core needs, which works without the platform's library."""
        if self.channel is None:
            return None
        return ChannelShape(
            rooms=self.channel.rooms,
            settings=self.channel.settings,
            credential_keys=self.channel.credential_keys,
            environment=self.channel.environment,
            open_by_default=self.channel.open_by_default,
            identifies_bots=self.channel.identifies_bots,
        )

    @property
    def problem(self) -> str | None:
        """Why the plugin cannot connect an account, with the fix. None when it can."""
        if self.channel is None:
            return self.fault
        missing = ", ".join(module for module in self.channel.requires if not _is_installed(module))
        if not missing:
            return None
        if self.package and self.channel.extra:
            return faults.install_hint(missing, self.package, self.channel.extra)
        return f"needs {missing}; install the package that provides it"


class Plugins:
    """The installed plugins, plus any `channels` given by name, which take the place of installed ones."""

    def __init__(self, channels: Mapping[str, Channel[Any]] | None = None) -> None:
        self._loaded = {name: Plugin(name, channel=channel) for name, channel in (channels or {}).items()}

    def names(self) -> list[str]:
        return sorted(self._loaded.keys() | self._entry_points.keys())

    def get(self, name: str) -> Plugin | None:
        """The plugin called `name`, broken or not, or None when there is none."""
        if name not in self._loaded and name in self._entry_points:
            self._loaded.setdefault(name, _load(name, self._entry_points[name]))
        return self._loaded.get(name)

    def shape(self, name: str) -> ChannelShape | None:
        """The core's `ShapeLookup`."""
        plugin = self.get(name)
        return plugin.shape if plugin else None

    def problem(self, name: str) -> str | None:
        """Why accounts of the channel `name` cannot connect. None when they can."""
        plugin = self.get(name)
        return plugin.problem if plugin else "has no plugin installed; `loopfuse channels` lists the plugins"

    @cached_property
    def _entry_points(self) -> dict[str, list[EntryPoint]]:
        found: dict[str, list[EntryPoint]] = {}
        for point in entry_points(group=ENTRY_POINT_GROUP):
            found.setdefault(point.name, []).append(point)
        return found


installed = Plugins()


def _load(name: str, points: list[EntryPoint]) -> Plugin:
    if len(points) > 1:
        # Picking one by path order would hand the channel's credentials to whichever came first.
        packages = " and ".join(sorted(point.dist.name if point.dist else point.value for point in points))
        return Plugin(name, fault=f"is provided by {packages}; uninstall all but one")
    [point] = points
    package, version = (point.dist.name, point.dist.version) if point.dist else (None, None)
    try:
        return Plugin(name, package, version, channel=_build(point.load()))
    except (Exception, SystemExit) as error:
        # The text is safe to show: a plugin has met no config and no message yet.
        fault = f"has a broken plugin, {point.value}: {type(error).__name__}: {error}"
        return Plugin(name, package, version, fault=fault)


def _build(target: object) -> Channel[Any]:
    if not (isinstance(target, type) and issubclass(target, Channel)):
        raise TypeError("the entry point must name a subclass of loopfuse.sdk.Channel")
    channel = target()
    settings = getattr(channel, "settings", None)
    if not (isinstance(settings, type) and issubclass(settings, Settings)):
        raise TypeError("`settings` must be a subclass of loopfuse.sdk.Settings")
    if not isinstance(channel.rooms, Rooms):
        raise TypeError("`rooms` must be a loopfuse.sdk.Rooms")
    for attribute in ("requires", "credential_keys"):
        if not isinstance(getattr(channel, attribute), tuple | list):
            raise TypeError(f"`{attribute}` must be a tuple of strings")
    return channel


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:  # the parent package of a dotted name is missing
        return False
