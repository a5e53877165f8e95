"""`loopfuse run`."""

from __future__ import annotations

import asyncio
import logging
import signal
import sys
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from pathlib import Path

from loopfuse.cli.logs import start_logging
from loopfuse.core.config import Config, ConfigError
from loopfuse.core.responders import ResponderError
from loopfuse.sdk.discovery import installed
from loopfuse.sdk.supervisor import Supervisor
from loopfuse.sdk.wiring import Dispatcher, load_config

log = logging.getLogger("loopfuse.run")

# Under the 10 s after which `docker stop` kills.
GRACE_SECONDS = 8.0


def serve(path: Path, *, library_logs: bool) -> int:
    """Run until told to stop, and return the exit status."""
    handler = start_logging(library_logs=library_logs)
    try:
        config = load_config(path)
        handler.trust(_own_modules(config))
        dispatcher = Dispatcher(config)
        dispatcher.load_responders()
    except (ConfigError, ResponderError) as error:
        log.error("%s", error, extra={"cause": getattr(error, "cause", None)})
        return 1
    for name in config.unserved:
        log.warning("channel %r is not run: it %s", name, installed.problem(name))
    if not any(account.enabled for account in config.accounts()):
        print(f"error: {path} has no enabled account to run; sample_configs/ has examples", file=sys.stderr)
        return 1
    return asyncio.run(_run(dispatcher))


async def _run(dispatcher: Dispatcher) -> int:
    with _stop_requests() as asked_to_stop:
        async with Supervisor(dispatcher) as supervisor:
            await _first_of(asked_to_stop.wait(), supervisor.wait())
            status = 0 if asked_to_stop.is_set() else 1
            if status:
                log.error("no account is left running")
            else:
                log.info("stopping after the replies in flight; Ctrl-C again stops at once")
            asked_to_stop.clear()
            await _first_of(dispatcher.close(GRACE_SECONDS), asked_to_stop.wait())
        # What a second signal cut short, and what arrived while the accounts were closing.
        await dispatcher.close(0)
    log.info("stopped")
    return status


@contextmanager
def _stop_requests() -> Iterator[asyncio.Event]:
    asked, loop = asyncio.Event(), asyncio.get_running_loop()
    # `loop.add_signal_handler` does not exist on Windows.
    before = {
        number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(asked.set))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


async def _first_of(*waits: Awaitable[object]) -> None:
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    await asyncio.wait(tasks)
    for task in done:
        task.result()


def _own_modules(config: Config) -> Iterator[str]:
    for spec in config.responders():
        if spec.callable is not None:
            yield spec.callable.partition(":")[0]
    for account in config.accounts():
        if (plugin := installed.get(account.channel)) and plugin.channel:
            yield type(plugin.channel).__module__
