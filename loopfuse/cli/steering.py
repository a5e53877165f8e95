"""`loopfuse status` and `loopfuse release`. The client is imported when one runs, so `--help` stays quick."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

# Telegram's group ids are negative.
_Id = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
_Json = Annotated[bool, Parameter(name="--json")]

_Answer = tuple[Mapping[str, Any], Iterable[str]]  # for a script, and for a person


def status(
    config: Path | None = None,
    *,
    url: str | None = None,
    most: Annotated[int, Parameter(validator=validators.Number(gte=1, lt=10_000))] = 20,
    as_json: _Json = False,
) -> int:
    """Show a running gateway's accounts, stopped exchanges, those near a limit, and lockouts.

    Parameters
    ----------
    config
        The config file that the gateway runs on. It can be left out if only one is running.
    url
        The address of a gateway elsewhere, such as https://bots.example:18789.
    most
        The most rows in a table, and the most running exchanges in JSON.
    as_json
        Print one JSON object.
    """
    from loopfuse.cli.remote import find_gateway
    from loopfuse.cli.status_report import report

    def ask() -> _Answer:
        gateway = find_gateway(config, url)
        # One more for a person, to know whether there are more.
        found = gateway.call("guard.status", {"most": most + (not as_json)})
        target = [f"--{name}={value}" for name, value in (("config", config), ("url", url)) if value]
        lines = report(found, str(gateway.url), ["loopfuse", "release", *target], most)
        return {"ok": True, "url": str(gateway.url), **found}, lines

    return _print(ask, as_json)


def release(
    config: Path | None = None,
    *,
    channel: _Id = None,
    account: _Id = None,
    conversation: _Id = None,
    thread: _Id = None,
    bot: _Id = None,
    everything: Annotated[bool, Parameter(name="--all")] = False,
    url: str | None = None,
    as_json: _Json = False,
) -> int:
    """Let stopped bots carry on. It lifts the stops that match every option given.

    Parameters
    ----------
    config
        The config file that the gateway runs on. It can be left out if only one is running.
    channel
        The channel's name, such as matrix.
    account
        The account's name in the config.
    conversation
        The room's id.
    thread
        The thread's id.
    bot
        The id of either bot.
    everything
        Lift every stop, where no other option narrows it.
    url
        The address of a gateway elsewhere, such as https://bots.example:18789.
    as_json
        Print one JSON object.
    """
    from loopfuse.cli.remote import Exit, Failure, find_gateway

    filters = {"channel": channel, "account": account, "conversation": conversation, "thread": thread}
    given = {name: value for name, value in (filters | {"bot": bot}).items() if value is not None}

    def ask() -> _Answer:
        if not (given or everything):
            raise Failure(Exit.USAGE, "give --channel, --account, --conversation, --thread, --bot or --all")
        answer = find_gateway(config, url).call("guard.release", given | {"all": everything})
        if not answer["released"]:
            raise Failure(Exit.NOTHING_MATCHED, "no stop matches; `loopfuse status` lists those in force")
        return answer, [f"Released {answer['released']:,} stop(s)."]

    return _print(ask, as_json)


def _print(ask: Callable[[], _Answer], as_json: bool) -> int:
    from loopfuse.cli.remote import Failure
    from loopfuse.cli.terminal import visible

    try:
        answer, lines = ask()
    except Failure as failure:
        for line in str(failure).split("\n"):
            print(f"error: {visible(line)}", file=sys.stderr)
        if as_json:
            error = {"code": failure.status.name.lower(), "message": str(failure)}
            print(json.dumps({"ok": False, "error": error | {"retryAfterMs": failure.retry_after_ms}}))
        return failure.status
    print(json.dumps(answer) if as_json else "\n".join(lines))
    return 0
