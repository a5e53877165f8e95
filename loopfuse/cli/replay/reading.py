"""Offers each file of an export to the channels' readers, and collects the messages by room."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import PurePosixPath
from typing import Any

from loopfuse.cli.replay.export_file import File
from loopfuse.cli.replay.files import LINE_SUFFIXES, ReplayError, Source
from loopfuse.cli.replay.findings import Findings
from loopfuse.cli.replay.history import History
from loopfuse.cli.replay.settings import ChannelSettings
from loopfuse.core.config import Config
from loopfuse.core.facts import Facts
from loopfuse.gateway.frames import clip
from loopfuse.gateway.json_facts import drop_foreign, facts_of, read_fields, take_observe
from loopfuse.sdk import BrokenRecord, ExportReader
from loopfuse.sdk.discovery import installed

_FACT_LINES = "JSON Lines of facts"
_FACT_LINE = re.compile(r'\s*\{(?=.*"sender"\s*:)(?=.*"conversation"\s*:)')


class Reading:
    def __init__(
        self, config: Config, account: str | None, marked_bots: Collection[str], findings: Findings
    ) -> None:
        self.findings = findings
        self.rooms: dict[tuple[str, str], History] = {}
        self.settings: dict[str, ChannelSettings] = {}
        self.sources: dict[PurePosixPath, Source] = {}
        self._config, self._account, self._marked_bots = config, account, marked_bots
        self._refusal: ReplayError | None = None
        self._readers: list[ExportReader] = []
        for plugin in filter(None, map(installed.get, installed.names())):
            if plugin.channel is None:
                findings.warn(f"the channel {plugin.name!r} {plugin.fault}")
            elif plugin.channel.export_reader is not None:
                self._readers.append(plugin.channel.export_reader(_Export(self, plugin.name)))

    def read(self, sources: Sequence[Source], read_to: Callable[[int], None]) -> None:
        """`read_to` is told how many bytes of all the sources have been read."""
        self.sources = {source.path: source for source in sources}
        done = 0
        for source in sources:
            file = File(source, self.findings, lambda within: read_to(done + within))  # noqa: B023
            if title := self._read_file(file):
                self.findings.formats[title] = None
            elif file.damage:
                self.findings.add_broken(file.damage)
            else:
                titles = ", ".join((*(reader.title for reader in self._readers), _FACT_LINES))
                problem = f"it is none of these formats: {titles}" if source.size else "it is empty"
                file.report(BrokenRecord(problem))
            if self._refusal:
                raise self._refusal
            done += source.size
            read_to(done)

    def add(self, facts: Facts) -> History | None:
        if facts.timestamp is None:
            raise BrokenRecord("timestamp required")
        room = self.rooms.get((facts.channel, facts.conversation)) or self._open_room(facts)
        if room is not None:
            room.add(facts, facts.timestamp)
            if facts.is_edit:
                self.findings.other_records["edits"] += 1
        return room

    def _open_room(self, facts: Facts) -> History | None:
        if (settings := self.settings.get(facts.channel)) is None:
            try:
                settings = ChannelSettings(self._config, facts.channel, self._account, self.findings)
            except ReplayError as refusal:
                self._refusal = refusal  # raised here, it would pass for a broken record
                return None
            self.settings[facts.channel] = settings
        room = History(facts, settings.limits_in(facts), {*self._marked_bots, *settings.own_bots})
        self.rooms[room.place] = room
        return room

    def _read_file(self, file: File) -> str | None:
        """The file's format, if it has a known one."""
        is_lines = file.path.suffix.lower() in LINE_SUFFIXES
        if not is_lines:
            for reader in self._readers:
                try:
                    if not reader.read(file):
                        continue
                except Exception as error:
                    file.report(error)
                # The next file is most likely of the same format.
                self._readers.sort(key=lambda other: other is not reader)
                return reader.title
        match file.preview():
            case [{"sender": _, "conversation": _}, *_]:
                file.each(self._take_fields)
            case _ if is_lines or any(map(_FACT_LINE.match, file.first_lines())):
                file.each_line(lambda line: self._take_fields(read_fields(line)))
            case _:
                return None
        return _FACT_LINES

    def _take_fields(self, fields: dict[str, Any]) -> None:
        is_overheard = take_observe(fields)
        for name in drop_foreign(fields):
            self.findings.warn(f"{clip(name)!r} is no field of Facts, so it was ignored")
        facts = facts_of(fields)
        receiver = facts.receiver
        facts.sender_is_bot |= facts.sender == receiver
        if is_overheard:
            facts.receiver = facts.sender
        if (room := self.add(facts)) is not None:
            room.accounts[receiver] = facts.account


class _Export:
    """The reading, as one channel's reader sees it."""

    def __init__(self, reading: Reading, channel: str) -> None:
        self.channel = channel
        self._reading = reading

    def file(self, path: PurePosixPath) -> File | None:
        source = self._reading.sources.get(path)
        return None if source is None else File(source, self._reading.findings, lambda _: None)

    def name(self, id: str, name: object) -> None:
        if name and isinstance(name, str):
            self._reading.findings.names[self.channel, id] = name

    def add(self, facts: Facts | None) -> None:
        if facts is None:
            self._reading.findings.other_records["events"] += 1
        else:
            self._reading.add(facts)

    def warn(self, problem: str) -> None:
        self._reading.findings.warn(problem)
