"""The `loopfuse` command. Each command imports what it needs when it runs, so that `--help` stays quick."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from loopfuse.cli.steering import release, status

app = App(
    name="loopfuse",
    help="A fuse for chat bots: stops them answering each other for ever.",
    default_parameter=Parameter(negative=()),
)
app.command(
    "loopfuse.cli.config:app", name="config", help="Check a config file, explain it, or print its schema."
)
app.command(status)
app.command(release)


@app.command
def demo(*, fast: bool = False, web: bool = False) -> None:
    """Watch two bots loop, and the guard stop them. Needs no account and no network.

    Parameters
    ----------
    fast
        Leave out the pauses. With --web, shorten them.
    web
        Show it on the gateway's page instead, until Ctrl-C.
    """
    from loopfuse.cli.demo import play

    play(fast=fast, web=web)


@app.command
def run(
    config: Path | None = None,
    /,
    *,
    port: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))] = None,
    library_logs: bool = False,
    json_logs: bool = False,
) -> int:
    """Run the gateway and every account in a config file, until Ctrl-C or SIGTERM.

    Parameters
    ----------
    config
        The JSON5 config file. Left out, the gateway runs alone on the built-in limits.
    port
        The gateway's port, in place of gateway.port. 0 picks a free one.
    library_logs
        Show what other libraries log, in full. It may hold tokens and message text.
    json_logs
        Log one JSON object a line.
    """
    from loopfuse.cli.run import serve

    return serve(config, port=port, library_logs=library_logs, json_logs=json_logs)


@app.command
def acp(config: Path | None = None, /, *, library_logs: bool = False) -> int:
    """Answer an Agent Client Protocol client, such as an editor, on stdin and stdout.

    Parameters
    ----------
    config
        The JSON5 config file that names the responder.
    library_logs
        Show what other libraries log, in full. It may hold tokens and message text.
    """
    from loopfuse.cli.acp import serve

    return serve(config, library_logs=library_logs)


@app.command(name="replay")
def replay_export(
    export: Path,
    /,
    *more: Annotated[Path, Parameter(show=False)],
    config: Path | None = None,
    guarded: Annotated[str | None, Parameter(name="--as")] = None,
    account: str | None = None,
    bot: tuple[str, ...] = (),
    json: bool = False,
) -> int:
    """Run exported chat history through the guard, and report the loops that it would have stopped.

    Parameters
    ----------
    export
        A Slack export, DiscordChatExporter JSON, Element's JSON export or JSON Lines of facts: one or more
        files, folders or zips.
    config
        The JSON5 config file whose limits apply. Left out, the built-in ones.
    guarded
        Give only this bot a guard, by id or name. Left out, every bot has one.
    account
        The account of the config whose settings the bots get.
    bot
        A bot that the export does not flag, by id or name. Repeat it for each.
    json
        Print the report as JSON.
    """
    from loopfuse.cli.replay import replay_command

    return replay_command(
        (export, *more), config, guarded=guarded, account=account, bots=bot, wants_json=json
    )


@app.command
def channels() -> None:
    """List the installed channel plugins, and whether each is ready."""
    from loopfuse.cli.channels import list_channels

    list_channels()


def main() -> None:
    try:
        try:
            app()
        finally:
            print(end="", flush=True)  # now, while a closed pipe can still be caught
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python flushes again on exit, so give that a sink.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)  # what a shell reports for SIGPIPE
