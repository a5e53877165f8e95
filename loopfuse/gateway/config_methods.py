"""`config.get`, `config.apply` and `config.patch`."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from loopfuse.core.config import ConfigError
from loopfuse.core.config.document import MAX_FILE_BYTES, Table, parse_table
from loopfuse.core.config.patches import canonical, changes, patched
from loopfuse.core.config.problems import dotted
from loopfuse.core.responders import ResponderError
from loopfuse.gateway.live_config import Edit, issues_on_wire
from loopfuse.gateway.methods import READ, Caller, Params, RpcError
from loopfuse.gateway.redaction import redacted, restored

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

log = logging.getLogger("loopfuse.config")


class ApplyParams(Params):
    raw: str = Field(max_length=MAX_FILE_BYTES)
    base_hash: str | None = None
    # OpenClaw's clients send these for the restart that follows a write there. Here none does.
    note: str | None = None
    session_key: str | None = None
    restart_delay_ms: int | None = None


class PatchParams(ApplyParams):
    replace_paths: list[str] = Field(default_factory=list)


class ConfigMethods:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._live = service.live
        service.methods.register("config.get", self.get, scope=READ)
        service.methods.register("config.apply", self.apply, params=ApplyParams, write=True)
        service.methods.register("config.patch", self.patch, params=PatchParams, write=True)

    async def get(self, _: Params, caller: Caller) -> dict[str, Any]:
        shown = self._shown()
        return shown | {
            "exists": self._live.exists,
            "valid": not self._live.issues,
            "issues": issues_on_wire(self._live.issues),
            "parsed": shown["config"],
            "raw": json.dumps(shown["config"], indent=2),
        }

    async def apply(self, params: ApplyParams, caller: Caller) -> dict[str, Any]:
        def edit(current: Table) -> Any:
            return restored(_parse(params.raw), current)

        return await self.write(edit, caller, self._base_hash(params))

    async def patch(self, params: PatchParams, caller: Caller) -> dict[str, Any]:
        def edit(current: Table) -> Any:
            wanted = restored(patched(current, _parse(params.raw)), current)
            _refuse_dropped_entries(current, wanted, params.replace_paths)
            return wanted

        return await self.write(edit, caller, self._base_hash(params))

    async def write(self, edit: Edit, caller: Caller, base_hash: str | None = None) -> dict[str, Any]:
        # A caller that hangs up must not leave a change saved and half applied.
        return await asyncio.shield(self._service.spawn(self._write(edit, caller, base_hash)))

    async def _write(self, edit: Edit, caller: Caller, base_hash: str | None) -> dict[str, Any]:
        try:
            changed = [dotted(path) for path in await self._live.edit(edit, base_hash=base_hash)]
        except (ConfigError, ResponderError) as error:
            issues = issues_on_wire(str(error).splitlines())
            raise RpcError(f"invalid config: {error}", details={"issues": issues}) from None
        if changed:
            log.info("%s changed %s", caller, ", ".join(changed))
        outcome = {"ok": True, "noop": not changed, "changedPaths": changed}
        return outcome | self._shown() | {"warnings": self._service.warnings}

    def _base_hash(self, params: ApplyParams) -> str | None:
        if self._live.exists and not params.base_hash:
            raise RpcError("config base hash required; re-run config.get and retry")
        # With no file yet it may be left out, but of two such writes at once only one may win.
        return params.base_hash or self._live.hash

    def _shown(self) -> dict[str, Any]:
        files = self._live.files
        return {
            "path": str(files.path or files.overlay),
            "overlayPath": str(files.overlay),
            "hash": self._live.hash,
            "config": redacted(self._live.written, self._service.supervisor.plugins.shape),
        }


def _parse(raw: str) -> Table:
    return parse_table(raw, Path("raw"))


def _refuse_dropped_entries(old: Mapping[str, Any], new: Mapping[str, Any], allowed: list[str]) -> None:
    """Lists replace, and a caller who meant to add one id would silently drop the others."""
    for path, before, after in changes(old, new):
        if not (isinstance(before, list) and isinstance(after, list)) or dotted(path) in allowed:
            continue
        if set(map(canonical, before)) - set(map(canonical, after)):
            raise RpcError(
                f"the patch would drop entries of {dotted(path)}; send the whole list,"
                " or name that path in replacePaths",
                details={"path": dotted(path)},
            )
