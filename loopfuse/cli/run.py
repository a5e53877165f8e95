"""`loopfuse run`."""

from __future__ import annotations

import asyncio
import logging
import signal
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from pathlib import Path

from loopfuse.cli.logs import start_logging
from loopfuse.core.config import Config, ConfigError
from loopfuse.core.responders import ResponderError
from loopfuse.gateway.service import ListenError, Service
from loopfuse.sdk.discovery import installed

log = logging.getLogger("loopfuse.run")

_POLL_SECONDS = 0.25


def serve(path: Path | None, *, port: int | None, library_logs: bool, json_logs: bool) -> int:
    """Run until told to stop, and return the exit status."""
    handler = start_logging(library_logs=library_logs, json_logs=json_logs)
    try:
        service = Service(path, port=port, on_load=lambda config: handler.trust(_own_modules(config)))
        return asyncio.run(_run(service))
    except (ConfigError, ResponderError, ListenError) as error:
        log.error("%s", error, extra={"cause": getattr(error, "cause", None)})
        return 1


async def _run(service: Service) -> int:
    with stop_requests() as asked_to_stop:
        await service.start()
        try:
            if not any(account.enabled for account in service.config.accounts()):
                log.info("no enabled account to run, so only the gateway is up; sample_configs/ has examples")
            await first_of(asked_to_stop.wait(), _until_useless(service))
            status = 0 if asked_to_stop.is_set() else 1
            if status:
                log.error("no account is left running")
            else:
                log.info("stopping after the replies in flight; Ctrl-C again stops at once")
            asked_to_stop.clear()
            await first_of(service.close(), asked_to_stop.wait())
        finally:
            await service.close(0)  # what a second signal cut short
    log.info("stopped")
    return status


async def _until_useless(service: Service) -> None:
    while not service.is_useless:
        await asyncio.sleep(_POLL_SECONDS)


@contextmanager
def stop_requests() -> Iterator[asyncio.Event]:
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


async def first_of(*waits: Awaitable[object]) -> None:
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
