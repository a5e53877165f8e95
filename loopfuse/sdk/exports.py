"""The contract between `loopfuse replay` and a channel's export reader."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import Any, ClassVar, Protocol, TypeVar

from loopfuse.core.facts import Facts

ValueT = TypeVar("ValueT")

_KINDS: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
    dict: "an object",
}


class BrokenRecord(Exception):
    """Says what is wrong with a record. It is shown after the file and line, so keep message text out."""


def required(record: Mapping[str, Any], key: str, kind: type[ValueT]) -> ValueT:
    """A field's value. Raises `BrokenRecord` if it is missing, an empty string or of another type."""
    value = record.get(key)
    if type(value) is kind and value != "":
        return value
    raise BrokenRecord(f"{key} is missing" if value in (None, "") else f"{key} must be {_KINDS[kind]}")


class ExportFile(Protocol):
    """One JSON file, in a folder or a zip. It is never held in memory whole."""

    @property
    def path(self) -> PurePosixPath: ...

    def preview(self) -> Any:
        """Its value, as far as the first 20 records of a list at or just below the top. None if no JSON."""

    def member(self, key: str) -> Any:
        """What its object has under `key`, wherever that stands, or None. Lists are cut as in `preview`."""

    def each(self, take: Callable[[dict[str, Any]], object], key: str | None = None) -> None:
        """Call `take` with each record of the list that the file is, or has under `key`.

        If `take` raises, the record is reported as broken and the rest are still read.
        """


class Export(Protocol):
    """All that a reader gets from loopfuse."""

    @property
    def channel(self) -> str: ...

    def file(self, path: PurePosixPath) -> ExportFile | None:
        """Another file of the same export, if it is there."""

    def name(self, id: str, name: object) -> None:
        """Say what people call a sender, room or guild. Name a room before its first message."""

    def add(self, facts: Facts | None) -> None:
        """Hand over a message with its `timestamp`, in any order, or None for a record that is no message.

        `account` is empty. `receiver` is the user whom it mentions first, or empty.
        """

    def warn(self, problem: str) -> None:
        """Tell the operator once of something that limits the result."""


class ExportReader(ABC):
    """Reads one platform's export, without its library. One is built for each replay."""

    title: ClassVar[str]  # the format, as the report names it

    def __init__(self, export: Export) -> None:
        self.export = export

    @abstractmethod
    def read(self, file: ExportFile) -> bool:
        """Add the file's messages. Every file is offered, so return False for one of another format."""
