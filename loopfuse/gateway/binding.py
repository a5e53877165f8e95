"""Whether an address can be bound, and what to tell the operator when it cannot."""

from __future__ import annotations

import asyncio
import os

from loopfuse.core.config.document import Table

_FIX = "set gateway.port or gateway.bind, or pass --port (OpenClaw's gateway has the same default)"


class ListenError(OSError):
    """The gateway's address cannot be bound. The text names it, the cause and the fix."""


async def try_binding(host: str, port: int) -> None:
    """Raises `OSError`. Accepts no connection."""
    server = await asyncio.get_running_loop().create_server(asyncio.Protocol, host, port, start_serving=False)
    server.close()


def cannot_listen(address: tuple[str, int], error: OSError) -> str:
    why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or str(error)
    return "the gateway cannot listen on {}:{}: {}".format(*address, why)


def listen_error(address: tuple[str, int], error: OSError, written: Table, *, own_port: bool) -> ListenError:
    """It names the files that gave the address, since one may be an overlay that the operator never opened."""
    block = written.get("gateway", {})
    keys = [key for key in ("bind", "customBindHost", *(() if own_port else ("port",))) if key in block]
    sources = (f"gateway.{key} is set in {block.files[key]}" for key in keys)
    return ListenError("; ".join((cannot_listen(address, error), *sources, _FIX)))
