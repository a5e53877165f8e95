"""`loopfuse config`."""

from __future__ import annotations

import io
import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

if TYPE_CHECKING:
    from loopfuse.core.config import AccountConfig, Config
    from loopfuse.core.config.overlay import Layers

app = App(name="config", help="Check a config file, explain it, or print its schema.")

# Telegram's group ids are negative.
_Id = Annotated[str, Parameter(allow_leading_hyphen=True)]


@app.command
def check(file: Path, /) -> int:
    """Check a config file and each enabled account's settings, without connecting to anything.

    Parameters
    ----------
    file
        The JSON5 config file.
    """
    from loopfuse.core.config import ConfigError

    if (config := _load(file, show_overlay=True)) is None:
        return 1
    _report("warning", (*config.warnings, *config.unmatched, *_idle_channels(config)))
    errors: list[str] = []
    for account in config.accounts():
        try:
            print(f"account {account.channel}/{account.id}: {_state(account)}")
        except ConfigError as error:
            errors += error.problems
    _report("error", errors)
    if not errors:
        print(f"{file} is valid")
    return 1 if errors else 0


@app.command
def explain(
    file: Path,
    /,
    *,
    channel: str,
    account: str = "default",
    conversation: _Id = "",
    parent: str | None = None,
    direct: bool = False,
) -> int:
    """Show each value in force in one place, with the level and the file it comes from.

    Parameters
    ----------
    file
        The JSON5 config file.
    channel
        The channel's name, such as matrix.
    account
        The account's name in the config.
    conversation
        The room's id. Left out, any room that has no entry of its own.
    parent
        The guild's id, for a room that has no entry of its own.
    direct
        Explain a direct message.
    """
    if (config := _load(file)) is None:
        return 1
    _report("warning", (*config.warnings, *config.unmatched, *_unknown_names(config, channel, account)))
    rows = [("KEY", "VALUE", "LEVEL", "SET AT")]
    for item in config.explain(channel, account, conversation, parent, is_direct=direct):
        source = f"{_shown(item.file, config)}: {item.path}" if item.file else ""
        rows.append((item.key, json.dumps(item.value, ensure_ascii=False), item.level, source))
    # One long list of ids should not push every row off the screen.
    widths = [min(max(len(row[column]) for row in rows), 40) for column in range(3)]
    for *cells, source in rows:
        print("  ".join([*map(str.ljust, cells, widths), source]).rstrip())
    return 0


@app.command
def schema() -> None:
    """Print the config's JSON Schema, for an editor."""
    from loopfuse.core.config.schema import json_schema

    print(json.dumps(json_schema(), indent=2))


def _load(file: Path, *, show_overlay: bool = False) -> Config | None:
    from loopfuse.core.config import Config, ConfigError
    from loopfuse.core.config.overlay import read_layers
    from loopfuse.sdk.discovery import installed

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # ids come in any script, and terminals do not
    try:
        layers = read_layers(file)
        if show_overlay:
            _show_overlay(layers)  # first, since it may be why the config is refused
        # Not `load_config`, which logs the warnings that these commands print.
        return Config(layers.document, installed.shape, os.environ)
    except ConfigError as error:
        _report("error", error.problems)
        return None


def _show_overlay(layers: Layers) -> None:
    from loopfuse.core.config.problems import dotted

    if layers.in_force:
        print(f"changes made by RPC apply on top of it, from {layers.file}")
    for entry in layers.in_force:
        print(f"  {'deletes' if entry.value is None else 'sets'} {dotted(entry.path)}")
    _report("warning", layers.earlier_notices())


def _report(kind: str, lines: Iterable[str]) -> None:
    for line in dict.fromkeys(lines):
        print(f"{kind}: {line}", file=sys.stderr)


def _shown(file: Path, config: Config) -> Path:
    return file.relative_to(config.files[0].parent)


def _state(account: AccountConfig) -> str:
    from loopfuse.sdk.discovery import installed

    if not account.enabled:
        return "disabled"
    if account.lacks_credentials and (shape := installed.shape(account.channel)):
        return f"no credentials; to run it, set {' or '.join(shape.credential_keys)}"
    account.settings()
    return "ok"


def _idle_channels(config: Config) -> Iterator[str]:
    from loopfuse.sdk.discovery import installed

    with_accounts = {account.channel for account in config.accounts()}
    for name in config.channels():
        if problem := installed.problem(name):
            yield f"channel {name!r} would not run: it {problem}"
        elif name not in with_accounts and (shape := installed.shape(name)):
            yield f"channel {name!r} has no account to run; set {' or '.join(shape.credential_keys)}"


def _unknown_names(config: Config, channel: str, account: str) -> Iterator[str]:
    if channel not in config.channels():
        yield f"the config has no channel {channel!r}, so only channels.defaults applies"
    elif account not in (accounts := config.account_names(channel)):
        yield f"channel {channel!r} has no account {account!r}; it has {', '.join(map(repr, accounts))}"
