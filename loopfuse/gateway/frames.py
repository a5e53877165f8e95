"""Version-4 frames, and the JSON that they and the hooks are written in."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel, ValidationError

from loopfuse.core.config.problems import dotted
from loopfuse.gateway import bounds
from loopfuse.gateway.methods import RpcError

PROTOCOL = 4
_PROBLEMS_SHOWN = 5
_SHOWN_CHARACTERS = 120

ModelT = TypeVar("ModelT", bound=BaseModel)


class Malformed(Exception):
    """Says what is wrong with some input, and quotes none of its values."""

    def __init__(self, problem: str, request_id: str = "invalid") -> None:
        super().__init__(problem)
        self.request_id = request_id


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    method: str
    params: Any = field(repr=False)


def _no_constant(name: str) -> NoReturn:
    raise Malformed(f"invalid JSON: {name} is not a JSON value")


_decode = json.JSONDecoder(parse_constant=_no_constant).decode


def parse_object(text: str) -> dict[str, Any]:
    """Raises `Malformed`."""
    try:
        parsed = _decode(text)
    except json.JSONDecodeError as error:
        raise Malformed(f"invalid JSON: {error}") from None
    except ValueError:
        raise Malformed("invalid JSON: a number has too many digits") from None
    except RecursionError:
        raise _too_deep() from None
    if not isinstance(parsed, dict):
        raise Malformed("expected a JSON object")
    return parsed


def parse_request(text: str | None) -> Request:
    """None stands for a binary frame. Raises `Malformed`."""
    if text is None:
        raise Malformed("frames must be text, not binary")
    frame = parse_object(text)
    request_id, method, params = frame.get("id"), frame.get("method"), frame.get("params")
    if not isinstance(request_id, str) or not 0 < len(request_id) <= bounds.MAX_ID_CHARACTERS:
        raise Malformed(f"id must be a string of 1 to {bounds.MAX_ID_CHARACTERS} characters")
    if frame.get("type") != "req":
        raise Malformed('type must be "req"', request_id)
    if not isinstance(method, str) or not method:
        raise Malformed("method must be a string that is not empty", request_id)
    level: list[Any] = [frame]
    for _ in range(bounds.MAX_NESTING):
        items = (item for node in level for item in (node.values() if isinstance(node, dict) else node))
        if not (level := [item for item in items if isinstance(item, dict | list)]):
            return Request(request_id, method, {} if params is None else params)
    raise _too_deep(request_id)


def _too_deep(request_id: str = "invalid") -> Malformed:
    return Malformed(f"JSON is nested more than {bounds.MAX_NESTING} levels deep", request_id)


def read_params(model: type[ModelT], request: Request) -> ModelT:
    """Raises `RpcError`."""
    try:
        return model.model_validate(request.params)
    except ValidationError as failure:
        errors = failure.errors(include_url=False, include_input=False, include_context=False)
    problems = []
    for error in errors[:_PROBLEMS_SHOWN]:
        problem = "must be an object" if error["type"] == "model_type" else error["msg"]
        problems.append(f"{clip(dotted(error['loc'])) or 'params'}: {problem.removeprefix('Value error, ')}")
    raise RpcError(f"invalid {request.method} params: {'; '.join(problems)}")


def clip(name: str) -> str:
    """A client's name for something, short enough to quote back."""
    return name if len(name) <= _SHOWN_CHARACTERS else name[:_SHOWN_CHARACTERS] + "…"


def result(request_id: str, payload: Mapping[str, Any]) -> str:
    return _encode({"type": "res", "id": request_id, "ok": True, "payload": dict(payload)})


def failure(request_id: str, error: RpcError) -> str:
    return _encode({"type": "res", "id": request_id, "ok": False, "error": error.wire})


def event(name: str, payload: Mapping[str, Any], **fields: int) -> str:
    return _encode({"type": "event", "event": name, "payload": dict(payload), **fields})


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
