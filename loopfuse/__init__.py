"""A fuse for chat bots: stops them answering each other for ever, and leaves people and real work alone."""

from importlib import import_module
from typing import TYPE_CHECKING

from loopfuse.core.facts import Facts
from loopfuse.core.reply import Reply
from loopfuse.core.verdict import Reason, Trip, Verdict

__all__ = [
    "ConfigError",
    "Dispatcher",
    "Facts",
    "Guard",
    "Reason",
    "Reply",
    "Trip",
    "Verdict",
    "load_config",
    "protect",
]

# Loaded on first use, so that `import loopfuse` and `loopfuse --help` pay for neither pydantic nor asyncio.
_HOMES = {
    "ConfigError": "loopfuse.core.config",
    "Dispatcher": "loopfuse.sdk.wiring",
    "Guard": "loopfuse.sdk.wiring",
    "load_config": "loopfuse.sdk.wiring",
    "protect": "loopfuse.sdk.protection",
}

if TYPE_CHECKING:
    from loopfuse.core.config import ConfigError
    from loopfuse.sdk.protection import protect
    from loopfuse.sdk.wiring import Dispatcher, Guard, load_config
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'loopfuse' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name]), name)
        return value
