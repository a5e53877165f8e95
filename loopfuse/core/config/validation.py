"""Checks one object of the config against its model, and words what is wrong."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, TypeGuard, TypeVar, get_args, get_origin

from pydantic import AliasChoices, BaseModel, ValidationError

from loopfuse.core.config.blocks import UNRESOLVED_KEYS
from loopfuse.core.config.keys import Block, ClosedBlock
from loopfuse.core.config.problems import KeyPath, Problems
from loopfuse.core.config.secrets import Secrets
from loopfuse.core.config.spelling import misspelt, nearest

ModelT = TypeVar("ModelT", bound=BaseModel)

NOT_AN_OBJECT = "must be an object, in braces"
_PLAIN_MESSAGES = {
    "missing": "is missing; add it",
    "model_type": NOT_AN_OBJECT,
    "dict_type": NOT_AN_OBJECT,
    "list_type": 'must be a list, such as ["a", "b"]',
    "tuple_type": 'must be a list, such as ["a", "b"]',
    "string_type": "must be a string, in quotes",
}


@cache
def keys_of(model: type[BaseModel]) -> Mapping[str, Any]:
    """Each key as it is spelled in the file, with its type."""
    keys = {}
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        for spelling in alias.choices if isinstance(alias, AliasChoices) else [alias or name]:
            keys[spelling if isinstance(spelling, str) else str(spelling.path[0])] = field.annotation
    return keys


def check_spelling(
    table: Mapping[str, Any], ours: Collection[str], path: KeyPath, problems: Problems
) -> None:
    for key, value in table.items():
        if meant := misspelt(key, value, ours):
            problems.error((*path, key), f"unknown key; did you mean {meant}?")


def read_block(
    model: type[ModelT], value: Any, path: KeyPath, secrets: Secrets, problems: Problems
) -> ModelT | None:
    """Validate our keys of `value`, with variables filled in. None if that fails."""
    return validate(model, _ours(model, value, path, secrets, problems), path, problems)


def _is_block(kind: object) -> TypeGuard[type[Block]]:
    return isinstance(kind, type) and issubclass(kind, Block)


def _ours(model: type[BaseModel], value: Any, path: KeyPath, secrets: Secrets, problems: Problems) -> Any:
    if not isinstance(value, Mapping):
        return value
    keys = keys_of(model)
    ours = {}
    for key, item in value.items():
        at = (*path, key)
        kind = keys.get(key)
        if _is_block(kind):
            ours[key] = _ours(kind, item, at, secrets, problems)
        elif get_origin(kind) is dict and _is_block(each := get_args(kind)[1]) and isinstance(item, Mapping):
            ours[key] = {name: _ours(each, item[name], (*at, name), secrets, problems) for name in item}
        elif key in keys:
            ours[key] = item if key in UNRESOLVED_KEYS else secrets.resolve(item, at, problems)
        elif issubclass(model, ClosedBlock):
            meant = nearest(key, tuple(keys), 0.6)
            fix = f"did you mean {meant}?" if meant else f"the keys here are {', '.join(keys)}"
            problems.error(at, f"unknown key; {fix}")
        else:
            check_spelling({key: item}, keys, path, problems)
    return ours


def validate(
    model: type[ModelT],
    value: Any,
    path: KeyPath,
    problems: Problems,
    *,
    paths: Mapping[str, KeyPath] | None = None,
    hide: Collection[str] = (),
) -> ModelT | None:
    """`paths` places keys that were written elsewhere. `hide` is blanked in a plugin's own messages."""
    try:
        return model.model_validate(value)
    except ValidationError as failure:
        errors = failure.errors(include_url=False, include_input=False, include_context=False)
    for error in errors:
        message = _PLAIN_MESSAGES.get(error["type"]) or error["msg"]
        message = message.removeprefix("Value error, ").replace("Input should be", "must be")
        if error["type"] not in _PLAIN_MESSAGES:
            for secret in hide:
                message = message.replace(secret, "***")
        place = error["loc"]
        if place and paths and place[0] in paths:
            problems.error((*paths[str(place[0])], *place[1:]), message)
        else:
            problems.error((*path, *place), message)
    return None
