"""Values that come from outside the file: `${NAME}`, and `{source, provider, id}` references."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from loopfuse.core.config.document import Document, read_text
from loopfuse.core.config.problems import ConfigError, KeyPath, Problems, dotted

_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
_VARIABLE = re.compile(rf"\$(\$?)\{{({_NAME.pattern})\}}")


def is_reference(value: object) -> bool:
    return isinstance(value, Mapping) and "source" in value and "id" in value


def variables_in(value: object) -> list[str]:
    """The environment variables that a string or a reference reads."""
    if isinstance(value, Mapping) and is_reference(value):
        return [str(value["id"])] if value["source"] == "env" else []
    return [name for escape, name in _VARIABLE.findall(value) if not escape] if isinstance(value, str) else []


class _Unresolved(Exception):
    """Says why, without the secret."""


class Secrets:
    def __init__(self, document: Document, environ: Mapping[str, str]) -> None:
        self.document = document
        self._environ = environ
        self._declared = _declared_variables(document.root.get("env"))

    def variable(self, name: str) -> str | None:
        """From the environment, or else from the config's `env` block. None if unset or empty."""
        if value := self._environ.get(name):
            return value
        try:
            # The block may quote the environment but not itself, so there are no cycles.
            return _expand(self._declared.get(name, ""), self._environ.get) or None
        except _Unresolved:
            return None

    def resolve(self, value: Any, path: KeyPath, problems: Problems, *, references: bool = True) -> Any:
        """`value` with everything in it filled in. What cannot be is reported, and left as written."""
        try:
            if isinstance(value, str):
                return _expand(value, self.variable)
            if references and is_reference(value):
                return self._follow(value)
        except _Unresolved as error:
            problems.error(path, str(error))
            return value
        if isinstance(value, list):
            items = enumerate(value)
            return [self.resolve(item, (*path, at), problems, references=references) for at, item in items]
        if isinstance(value, Mapping):
            return {
                key: self.resolve(item, (*path, key), problems, references=references)
                for key, item in value.items()
            }
        return value

    def _follow(self, reference: Mapping[str, Any]) -> Any:
        source, wanted = reference["source"], str(reference["id"])
        if source not in ("env", "file"):
            raise _Unresolved('only "env" and "file" secrets are supported; use one of those, or "${NAME}"')
        name = str(reference.get("provider") or self._secrets_block("defaults").get(source) or "default")
        provider = self._secrets_block("providers", name)
        at = ("secrets", "providers", name)
        if source == "file":
            if provider.get("source") != "file" or not isinstance(provider.get("path"), str):
                raise _Unresolved(f'add {dotted(at)}: {{ source: "file", path: "..." }}')
            return self._from_file(provider, at, wanted)
        if not _NAME.fullmatch(wanted):
            raise _Unresolved("id must be the name of an environment variable, in capitals")
        allowed = provider.get("allowlist") if provider.get("source") == "env" else None
        if isinstance(allowed, list) and wanted not in allowed:
            raise _Unresolved(f"add {wanted} to {dotted((*at, 'allowlist'))}")
        return _required(wanted, self.variable)

    def _secrets_block(self, *keys: str) -> Mapping[str, Any]:
        node: Any = self.document.root
        for key in ("secrets", *keys):
            node = node.get(key) if isinstance(node, Mapping) else None
        return node if isinstance(node, Mapping) else {}

    def _from_file(self, provider: Mapping[str, Any], at: KeyPath, pointer: str) -> Any:
        declared_in = self.document.file_of((*at, "path"))
        folder = declared_in.parent if declared_in else Path()
        file = folder / os.path.expanduser(_expand(provider["path"], self.variable))
        try:
            text = read_text(file)
            secret = text.rstrip("\r\n") if provider.get("mode") == "singleValue" else _at(text, pointer)
        except ConfigError as error:
            raise _Unresolved(str(error)) from None
        except (ValueError, RecursionError):
            fix = f'if it holds only the secret, set {dotted((*at, "mode"))}: "singleValue"'
            raise _Unresolved(f"{file} is not JSON; {fix}") from None
        if not secret or not isinstance(secret, str | dict):
            raise _Unresolved(
                f'{file} holds no secret at this id; id is a JSON pointer, such as "/bot/token"'
            )
        return secret


def _declared_variables(env: object) -> dict[str, str]:
    if not isinstance(env, Mapping):
        return {}
    nested = env.get("vars")
    written = {**(nested if isinstance(nested, Mapping) else {}), **env}
    return {name: str(value) for name, value in written.items() if type(value) in (str, int)}


def _expand(text: str, lookup: Callable[[str], str | None]) -> str:
    return _VARIABLE.sub(lambda match: match[0][1:] if match[1] else _required(match[2], lookup), text)


def _required(name: str, lookup: Callable[[str], str | None]) -> str:
    if not (value := lookup(name)):
        raise _Unresolved(f"the environment variable {name} is unset or empty; export it")
    return value


def _at(text: str, pointer: str) -> Any:
    node = json.loads(text)
    for step in pointer.removeprefix("/").split("/"):
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node
