"""`loopfuse acp`."""

from __future__ import annotations

import asyncio
import logging
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

from loopfuse.cli.logs import start_logging
from loopfuse.core import faults
from loopfuse.core.config import ConfigError
from loopfuse.core.responders import ResponderError
from loopfuse.sdk.wiring import as_config

log = logging.getLogger("loopfuse.acp")


def serve(path: Path | None, *, library_logs: bool) -> int:
    """Answer until stdin ends, and return the exit status."""
    handler = start_logging(library_logs=library_logs)
    if find_spec("acp") is None:
        log.error("loopfuse acp %s", faults.install_hint("agent-client-protocol", "loopfuse", "acp"))
        return 1
    from loopfuse.gateway.acp import Agent

    # Before any plugin or responder is imported, since importing one can print.
    source, sink = _take_stdio()
    try:
        config = as_config(path)
        handler.trust(spec.callable.partition(":")[0] for spec in config.responders() if spec.callable)
        asyncio.run(Agent(config).serve(source, sink))
    except (ConfigError, ResponderError) as error:
        log.error("%s", error, extra={"cause": getattr(error, "cause", None)})
        return 1
    except KeyboardInterrupt:
        pass
    return 0


def _take_stdio() -> tuple[BinaryIO, BinaryIO]:
    """Keep stdin and stdout for the protocol. Other code, and its child processes, get nothing and stderr."""
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return source, sink
