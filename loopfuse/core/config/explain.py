"""Each value in force in one place, and where it came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopfuse.core.config.access import access_policy
from loopfuse.core.config.document import Document
from loopfuse.core.config.lookup import LIMITS_FIELDS, POLICY_FIELDS, AccountTable, Resolved
from loopfuse.core.config.problems import dotted
from loopfuse.core.policy import ResponderSpec


@dataclass(frozen=True, slots=True)
class Explained:
    key: str  # such as "botLoopProtection.windowSeconds"
    value: Any  # as JSON would hold it, and safe to print
    level: str  # "room", "guild", "account", "channel", "defaults", "plugin" or "built-in"
    path: str | None  # the key as it was written
    file: Path | None


def explain(table: AccountTable, here: Resolved, document: Document) -> Iterator[Explained]:
    values = {key: getattr(here.limits, name) for key, name in LIMITS_FIELDS.items()}
    values = {key: False if value is None else value for key, value in values.items()}
    values |= {key: getattr(here.policy, name) for key, name in POLICY_FIELDS.items()}
    values |= {key: access_policy(key, table, here) for key in ("groupPolicy", "dmPolicy")}
    values |= {"allowFrom": here.get("allowFrom", []), "users": here.get("users", ["*"])}
    for key in ("room.enabled", "dm.enabled", "allowlistOnly", "roles"):
        if key in here.settings:
            values[key] = here.get(key)
    for key, value in values.items():
        setting = here.settings.get(key)
        if setting and setting.path:
            file = document.file_of(setting.path)
            yield Explained(key, _plain(value), setting.level, dotted(setting.path), file)
        else:
            yield Explained(key, _plain(value), setting.level if setting else "built-in", None, None)


def _plain(value: Any) -> Any:
    if isinstance(value, ResponderSpec):
        return {"callable": value.callable} if value.callable else {"url": "(hidden)"}
    if isinstance(value, frozenset):
        return sorted(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
