"""The config in force in one room, as a caller who may only read can be shown it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from loopfuse.core.config.explain import Explained
from loopfuse.gateway.redaction import REDACTED, redacted

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

MOST_IDS = 200


def settings_on_wire(service: Service, explained: list[Explained]) -> Iterator[dict[str, Any]]:
    readable = json.dumps(redacted(service.live.written, service.supervisor.plugins.shape)).casefold()

    def shown(text: str) -> str:
        # Text that `config.get` would not show came from a `${NAME}`, which may hold anything.
        return text if json.dumps(text)[1:-1].casefold() in readable else REDACTED

    for item in explained:
        value, left_out = item.value, 0
        if isinstance(value, list) and item.path:
            value, left_out = [*map(shown, value[:MOST_IDS])], len(value[MOST_IDS:])
        elif isinstance(value, dict):
            value = {"callable": shown(value["callable"])} if "callable" in value else {"url": REDACTED}
        yield {
            "key": item.key,
            "value": value,
            "leftOut": left_out,
            "level": item.level,
            "path": item.path,
            "file": item.file and os.path.basename(item.file),
        }
