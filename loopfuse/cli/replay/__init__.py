"""`loopfuse replay`: real chat history through the real guard."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from loopfuse.cli.replay.files import ReplayError
from loopfuse.cli.replay.findings import Findings
from loopfuse.cli.replay.report import as_json, as_text, broken_lines
from loopfuse.cli.replay.run import Progress, replay
from loopfuse.cli.replay.settings import read_guard_config
from loopfuse.cli.terminal import visible
from loopfuse.core.config import ConfigError


def replay_command(
    exports: Sequence[Path],
    config_file: Path | None,
    *,
    guarded: str | None,
    account: str | None,
    bots: Sequence[str],
    wants_json: bool,
) -> int:
    findings, errors = Findings(), list[str]()
    try:
        config = read_guard_config(config_file)
        with _trips_unlogged(), _progress_bar() as progress:
            replay(exports, config, findings, guarded=guarded, account=account, bots=bots, progress=progress)
    except ConfigError as error:
        errors += error.problems
    except ReplayError as error:
        errors.append(str(error))
    except KeyboardInterrupt:
        return 130

    if wants_json:
        print(json.dumps(as_json(findings, errors), indent=2), flush=True)
    elif not errors:
        print("\n".join(as_text(findings)), flush=True)
    for kind, lines in (
        ("warning", findings.warnings),
        ("error" if errors else "warning", broken_lines(findings)),
        ("error", errors),
    ):
        for line in lines:
            print(f"{kind}: {visible(line)}", file=sys.stderr)
    return 1 if errors else 0


@contextmanager
def _trips_unlogged() -> Iterator[None]:
    """The report tells of each stop, so the guard's warnings would only repeat it."""

    def is_no_trip(record: logging.LogRecord) -> bool:
        return not hasattr(record, "trip")

    logger = logging.getLogger("loopfuse.guard")
    logger.addFilter(is_no_trip)
    try:
        yield
    finally:
        logger.removeFilter(is_no_trip)


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(
        console=Console(stderr=True), transient=True, refresh_per_second=4, redirect_stdout=False
    ) as bar:
        tasks = {stage: bar.add_task(stage, total=None) for stage in ("Reading", "Replaying")}
        yield lambda stage, done, total: bar.update(tasks[stage], completed=done, total=total)
