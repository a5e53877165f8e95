"""The config in force, and the two ways it changes: a file is saved, or a caller edits the overlay."""

from __future__ import annotations

import asyncio
import hmac
import importlib
import logging
import os
import secrets
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopfuse.core import faults
from loopfuse.core.config import AccountConfig, Config, ConfigError
from loopfuse.core.config.document import Table
from loopfuse.core.config.overlay import Layers
from loopfuse.core.config.overlay_file import overlay_text, parse_overlay
from loopfuse.core.config.patches import canonical, changes
from loopfuse.core.config.problems import KeyPath
from loopfuse.core.responders import ResponderError, Responders
from loopfuse.core.shape import ShapeLookup
from loopfuse.gateway.config_files import ConfigFiles
from loopfuse.gateway.credentials import check_credentials
from loopfuse.gateway.methods import RpcError
from loopfuse.sdk.wiring import with_warnings

log = logging.getLogger("loopfuse.config")

POLL_SECONDS = 0.25

Edit = Callable[[Table], Mapping[str, Any]]
"""Gets the config as written, and returns it as it should be."""


class LiveConfig:
    """`on_load` sees each config before its responders are imported, and `on_change` puts it to work.

    `on_write` can refuse an edit before it is saved.
    """

    def __init__(
        self,
        path: Path | None,
        shapes: ShapeLookup,
        *,
        on_load: Callable[[Config], object],
        on_write: Callable[[Config], Awaitable[None]],
        on_change: Callable[[], Awaitable[None]],
    ) -> None:
        self.files = ConfigFiles(path)
        self.lock = asyncio.Lock()
        self.issues: tuple[str, ...] = ()  # why the files on disk are not in force
        self._shapes = shapes
        self._on_load = on_load
        self._on_write = on_write
        self._on_change = on_change
        self._hash_key = secrets.token_bytes(32)
        self._layers, self.config = self._read()
        self._check(with_warnings(self.config))
        self.files.settle(self._layers)

    @property
    def in_file(self) -> Table:
        """`written`, without the overlay."""
        return self._layers.base.root

    @property
    def written(self) -> Table:
        """Includes and overlay merged, with no variable filled in. Holds secrets."""
        return self._layers.document.root

    @property
    def hash(self) -> str:
        # Keyed, or a caller who may only read could test guesses of a redacted password against it.
        return hmac.new(self._hash_key, canonical(self.written).encode(), "sha256").hexdigest()

    @property
    def exists(self) -> bool:
        return bool(self._layers.document.files)

    async def watch(self) -> None:
        """Take up saved files until cancelled."""
        before = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            now = self.files.as_now()
            # Only once the files have lain still for a while: the editor may not have finished.
            if now == before and now != self.files.as_read:
                async with self.lock:
                    await self.reload_if_saved()
            before = now

    async def reload_if_saved(self) -> None:
        """Call with `lock` held. A config that cannot be used is logged and left in `issues`."""
        if not self.issues and self.files.as_now() == self.files.as_read:
            return
        try:
            layers, config = await asyncio.to_thread(self._read)
            self._check_change(config)
            self.issues = ()
            log.info("the config was saved, and is now in force")
            await asyncio.to_thread(self.files.settle, layers)
            await self._take(layers, config)
        except (ConfigError, ResponderError) as error:
            self.issues = tuple(str(error).splitlines())
            log.error("the saved config is refused, and the old one stays in force:\n%s", error)
        except Exception as error:
            self.issues = (f"loading it raised {faults.describe(error)}",)
            log.error("the saved config could not be put to work: %s", faults.describe(error))

    async def edit(self, edit: Edit, *, base_hash: str | None) -> list[KeyPath]:
        """Check an edit, save it and put it to work. Returns what changed.

        Raises `RpcError`, `ConfigError` or `ResponderError`, and then nothing has changed.
        """
        async with self.lock:
            await self.reload_if_saved()
            if self.issues:
                details = {"issues": issues_on_wire(self.issues)}
                raise RpcError("the config file on disk is invalid; fix it and retry", details=details)
            if base_hash not in (None, self.hash):
                raise RpcError("config changed since last load; re-run config.get and retry")
            text, layers, config = await asyncio.to_thread(self._draft, edit)
            changed = [path for path, _, _ in changes(self.written, layers.document.root)]
            if changed:
                self._check_change(config)
                await self._on_write(config)
                await self._save(text)
                await self._take(layers, config)
            return changed

    def _read(self) -> tuple[Layers, Config]:
        layers = self.files.read()
        return layers, Config(layers.document, self._shapes, os.environ)

    def _draft(self, edit: Edit) -> tuple[str, Layers, Config]:
        text = overlay_text(self._layers.overlay_for(edit(self.written)))
        # From the text, so that what is checked now is what the next start will read.
        layers = replace(self._layers, overlay=parse_overlay(text, self.files.overlay))
        return text, layers, Config(layers.document, self._shapes, os.environ)

    async def _save(self, text: str) -> None:
        try:
            await asyncio.to_thread(self.files.write_overlay, text)
        except OSError as error:
            why = f"cannot write {self.files.overlay} ({error.strerror}), so nothing was changed"
            raise RpcError(why, "UNAVAILABLE") from None

    def _check(self, config: Config) -> None:
        check_credentials(config)
        self._on_load(config)
        importlib.invalidate_caches()  # a responder's module may be as new as the config
        for spec in config.responders():
            Responders().load(spec)

    def _check_change(self, config: Config) -> None:
        if problems := list(dict.fromkeys(_new_account_problems(self.config, config))):
            raise ConfigError("\n".join(problems))
        self._check(config)

    async def _take(self, layers: Layers, config: Config) -> None:
        for warning in config.warnings:
            if warning not in self.config.warnings:
                log.warning("%s", warning)
        config.inherit_rooms(self.config)
        self._layers, self.config = layers, config
        await self._on_change()


def issues_on_wire(lines: Iterable[str]) -> list[dict[str, str]]:
    return [{"message": line} for line in lines]


def _new_account_problems(old: Config, new: Config) -> Iterator[str]:
    """An account that is broken already must not block changes elsewhere."""
    before = {(account.channel, account.id): account for account in old.accounts() if account.enabled}
    for account in new.accounts():
        earlier = before.get((account.channel, account.id))
        if not account.enabled or (earlier and earlier.configured == account.configured and _faults(earlier)):
            continue
        if not account.lacks_credentials or (earlier and not earlier.lacks_credentials):
            yield from _faults(account)


def _faults(account: AccountConfig) -> tuple[str, ...]:
    try:
        account.settings()
    except ConfigError as error:
        return error.problems
    return ()
