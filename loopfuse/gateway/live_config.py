"""The config in force, and the two ways it changes: a file is saved, or a caller edits the overlay."""

from __future__ import annotations

import asyncio
import hmac
import importlib
import json
import logging
import os
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from loopfuse.core import faults
from loopfuse.core.config import AccountConfig, Config, ConfigError
from loopfuse.core.config.document import MAX_FILE_BYTES, Table, parse_table
from loopfuse.core.config.overlay import Layers, canonical, changes, patch_between
from loopfuse.core.config.problems import KeyPath, dotted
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
    """`on_load` sees each config before its responders are imported, and `on_change` puts it to work."""

    def __init__(
        self,
        path: Path | None,
        shapes: ShapeLookup,
        *,
        on_load: Callable[[Config], object],
        on_change: Callable[[], Awaitable[None]],
    ) -> None:
        self.files = ConfigFiles(path)
        self.lock = asyncio.Lock()
        self.issues: tuple[str, ...] = ()  # why the files on disk are not in force
        self._shapes = shapes
        self._on_load = on_load
        self._on_change = on_change
        self._hash_key = secrets.token_bytes(32)
        self._layers, self.config = self._read()
        self._check(with_warnings(self.config))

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
            self._warn_of_overridden(layers)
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
                raise RpcError(
                    "the config file on disk is invalid; fix it and retry", details={"issues": self.issues}
                )
            if base_hash not in (None, self.hash):
                raise RpcError("config changed since last load; re-run config.get and retry")
            text, layers, config = await asyncio.to_thread(self._draft, edit)
            changed = [path for path, _, _ in changes(self.written, layers.document.root)]
            if changed:
                self._check_change(config)
                await self._save(text)
                await self._take(layers, config)
            return changed

    def _read(self) -> tuple[Layers, Config]:
        layers = self.files.read()
        return layers, Config(layers.document, self._shapes, os.environ)

    def _draft(self, edit: Edit) -> tuple[str, Layers, Config]:
        base, overlay = self._layers.base, self.files.overlay
        # Only what differs from the operator's file, so its secrets are not copied and its later edits count.
        text = json.dumps(patch_between(base.root, edit(self.written)), indent=2) + "\n"
        if len(text) > MAX_FILE_BYTES:
            raise RpcError(
                f"the overlay would be larger than {MAX_FILE_BYTES >> 20} MB; edit the config file instead"
            )
        # From the text, so that what is checked now is what the next start will read.
        layers = Layers(base, overlay, parse_table(text, overlay))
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

    def _warn_of_overridden(self, layers: Layers) -> None:
        overridden = [path for path, _, _ in changes(layers.base.root, layers.document.root)]
        for path, _, _ in changes(self._layers.base.root, layers.base.root):
            if any(path[: len(other)] == other[: len(path)] for other in overridden):
                log.warning(
                    "%s was edited, but %s overrides it; remove it there", dotted(path), layers.overlay
                )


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
