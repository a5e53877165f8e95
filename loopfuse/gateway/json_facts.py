"""Facts written as JSON, as the hooks and `loopfuse replay` take them. Each function raises `Malformed`."""

from __future__ import annotations

import dataclasses
from typing import Any

from loopfuse.core.config.spelling import nearest
from loopfuse.core.facts import Facts
from loopfuse.gateway import bounds, frames
from loopfuse.gateway.frames import Malformed

_FIELDS = tuple(field.name for field in dataclasses.fields(Facts))
_REQUIRED = tuple(field.name for field in dataclasses.fields(Facts) if field.default is dataclasses.MISSING)


def read_fields(text: str) -> dict[str, Any]:
    fields = frames.parse_object(text)
    # The guard keeps ids, so their size bounds its memory.
    if len(text) > bounds.MAX_ID_CHARACTERS:
        for name, value in fields.items():
            if name != "text" and isinstance(value, str) and len(value) > bounds.MAX_ID_CHARACTERS:
                raise Malformed(f"{frames.clip(name)} is over {bounds.MAX_ID_CHARACTERS} characters")
    return fields


def take_observe(fields: dict[str, Any]) -> bool:
    """Remove the one field that is no fact, and say whether the message was only overheard."""
    observe = fields.pop("observe", False)
    if not isinstance(observe, bool):
        raise Malformed("observe must be true or false")
    return observe


def drop_foreign(fields: dict[str, Any]) -> list[str]:
    """Remove and name the fields that are neither facts nor misspelt ones, as a log may add."""
    foreign = [name for name in sorted(fields.keys() - _FIELDS) if not _meant(name)]
    for name in foreign:
        del fields[name]
    return foreign


def _meant(name: str) -> str | None:
    return nearest(name, _FIELDS, 0.7)


def facts_of(fields: dict[str, Any]) -> Facts:
    try:
        return Facts(**fields)
    except (TypeError, ValueError) as error:
        problem = str(error).removeprefix("Facts.").replace("True or False", "true or false")
    if (unknown := next((name for name in fields if name not in _FIELDS), None)) is not None:
        meant = _meant(unknown)
        fix = f"did you mean {meant}?" if meant else f"the fields are {', '.join(_FIELDS)}"
        problem = f"unknown field {frames.clip(unknown)!r}; {fix}"
    elif missing := [name for name in _REQUIRED if name not in fields]:
        problem = f"{', '.join(missing)} required"
    raise Malformed(problem.replace("NoneType", "null").replace("or None", "or null"))
