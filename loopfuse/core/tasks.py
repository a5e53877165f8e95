"""Starting a task that nobody awaits."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

ResultT = TypeVar("ResultT")


def start_in(tasks: set[asyncio.Task[Any]], work: Coroutine[Any, Any, ResultT]) -> asyncio.Task[ResultT]:
    """`tasks` holds it until it ends, because the event loop holds its tasks only weakly."""
    task = asyncio.create_task(work)
    tasks.add(task)
    task.add_done_callback(tasks.discard)
    return task
