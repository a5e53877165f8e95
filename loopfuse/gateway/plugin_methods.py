"""`plugins.list`, `plugins.setEnabled`, and the methods that plugins bring themselves."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from loopfuse.core import faults
from loopfuse.core.config.document import Table, mapping_document
from loopfuse.core.config.patches import patched
from loopfuse.gateway.config_methods import ConfigMethods
from loopfuse.gateway.frames import clip
from loopfuse.gateway.methods import READ, Caller, Methods, Params, RpcError

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

log = logging.getLogger("loopfuse.service")


@runtime_checkable
class OffersMethods(Protocol):
    """A channel plugin with RPC methods of its own."""

    def register_methods(self, methods: Methods) -> None: ...


class SetEnabledParams(Params):
    plugin_id: str
    enabled: bool


class PluginMethods:
    def __init__(self, service: Service, config: ConfigMethods) -> None:
        self._service = service
        self._config = config
        self._plugins = service.supervisor.plugins
        self._offered: dict[str, list[str]] = {}
        service.methods.register("plugins.list", self.list_all, scope=READ)
        service.methods.register("plugins.setEnabled", self.set_enabled, params=SetEnabledParams, write=True)

    async def list_all(self, _: Params, caller: Caller) -> dict[str, Any]:
        # The first listing imports every plugin.
        return {"plugins": await asyncio.to_thread(lambda: list(map(self._describe, self._plugins.names())))}

    async def set_enabled(self, params: SetEnabledParams, caller: Caller) -> dict[str, Any]:
        name = params.plugin_id
        if self._plugins.get(name) is None:
            raise RpcError(f"plugin not installed: {clip(name)}")
        if params.enabled and (problem := self._plugins.problem(name)):
            raise RpcError(f"plugin {name} {problem}", "UNAVAILABLE")

        def edit(current: Table) -> Table:
            block = self._service.live.in_file.get("channels", {}).get(name)
            # A block that says nothing is on, and switching it back on should leave nothing in the overlay.
            is_implied = params.enabled and isinstance(block, Table) and "enabled" not in block
            patch = {"channels": {name: {"enabled": None if is_implied else params.enabled}}}
            return patched(current, mapping_document(patch).root)

        written = await self._config.write(edit, caller)
        return {"ok": True, "restartRequired": False, "hash": written["hash"], "plugin": self._describe(name)}

    def follow_config(self) -> None:
        """A plugin's own methods exist while its channel is enabled."""
        config, table = self._service.config, self._service.methods
        enabled = [name for name in config.channels() if config.is_enabled(name)]
        for name in self._offered.keys() - enabled:
            for method in self._offered.pop(name):
                del table[method]
        for name in enabled:
            if name not in self._offered:
                offered = self._methods_of(name)
                self._offered[name] = list(offered)
                table.update(offered)

    def _methods_of(self, name: str) -> Methods:
        plugin, offered = self._plugins.get(name), Methods()
        try:
            if plugin and isinstance(plugin.channel, OffersMethods):
                plugin.channel.register_methods(offered)
        except Exception as error:
            log.error("the methods of plugin %r are left out: it raised %s", name, faults.describe(error))
            return Methods()
        for taken in offered.keys() & self._service.methods.keys():
            log.error("the method %r of plugin %r is left out: the name is taken", taken, name)
            del offered[taken]
        return offered

    def _describe(self, name: str) -> dict[str, Any]:
        plugin = self._plugins.get(name)
        assert plugin is not None
        enabled, problem = self._service.config.is_enabled(name), plugin.problem
        return {
            "id": name,
            "name": name,
            "package": plugin.package,
            "version": plugin.version,
            "installed": True,
            "enabled": enabled,
            "state": "error" if problem else "enabled" if enabled else "disabled",
            "problem": problem,
        }
