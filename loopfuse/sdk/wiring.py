"""The public `load_config`, `Guard` and `Dispatcher`: the core's, told about the installed channels."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from loopfuse.core import dispatcher as core_dispatcher
from loopfuse.core import guard as core_guard
from loopfuse.core.config import Config, read_config
from loopfuse.core.queues import MAX_PER_CONVERSATION
from loopfuse.core.reply import Responder
from loopfuse.sdk.discovery import installed

log = logging.getLogger("loopfuse.config")

ConfigSource: TypeAlias = Config | str | os.PathLike[str] | Mapping[str, Any] | None


def load_config(path: str | os.PathLike[str]) -> Config:
    """Read a JSON5 config file. Raises `ConfigError`, naming the file, the key and the fix."""
    return with_warnings(read_config(Path(path), installed.shape))


def as_config(source: ConfigSource) -> Config:
    if isinstance(source, Config):
        return source
    if isinstance(source, str | os.PathLike):
        return load_config(source)
    if source is None or isinstance(source, Mapping):
        return with_warnings(Config.from_mapping(source or {}, installed.shape))
    raise TypeError(f"config must be a loaded config, a path or a mapping, not {type(source).__name__}")


def with_warnings(config: Config) -> Config:
    for warning in config.warnings:
        log.warning("%s", warning)
    return config


class Guard(core_guard.Guard):
    """Loop protection. `config` is a loaded config, a path, a plain mapping, or left out for the defaults."""

    def __init__(
        self,
        config: ConfigSource = None,
        *,
        clock: Callable[[], float] = time.time,
        max_entries: int = core_guard.MAX_ENTRIES,
        use_store: bool = True,
    ) -> None:
        super().__init__(as_config(config), clock=clock, max_entries=max_entries, use_store=use_store)


class Dispatcher(core_dispatcher.Dispatcher):
    """Admission, guard, responder and reply. `responder` answers wherever the config names none.

    Given only a guard, it takes that guard's config; given no guard, it makes one.
    """

    def __init__(
        self,
        config: ConfigSource = None,
        guard: core_guard.Guard | None = None,
        *,
        responder: Responder | None = None,
        queue_size: int = MAX_PER_CONVERSATION,
    ) -> None:
        loaded = guard.config if config is None and guard is not None else as_config(config)
        super().__init__(loaded, guard or Guard(loaded), responder=responder, queue_size=queue_size)
