"""JSON-RPC messages, one a line.

The ACP package's own transport reads a line of any length, stops for good at deeply nested JSON, and drops
the answers under way when its input ends.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import json
import threading
from typing import Any, BinaryIO

from loopfuse.gateway.frames import Malformed, parse_object

MAX_LINE_BYTES = 8 << 20
_PARSE_ERROR, _INVALID_REQUEST = -32700, -32600


class LineTransport:
    """An ACP transport on two blocking streams. Make it inside the event loop."""

    def __init__(self, source: BinaryIO, sink: BinaryIO) -> None:
        self._sink = sink
        self._lines: asyncio.Queue[bytes] = asyncio.Queue(1)
        self._unanswered = 0
        self._answered = asyncio.Event()
        # A daemon, because a read cannot be cancelled and must not hold up the exit.
        arguments = (source, asyncio.get_running_loop())
        threading.Thread(target=self._read, args=arguments, name="loopfuse-acp", daemon=True).start()

    async def receive(self) -> dict[str, Any] | None:
        while line := await self._lines.get():
            if _is_cut(line):
                self._refuse(_INVALID_REQUEST, f"the message is over {MAX_LINE_BYTES:,} bytes")
            elif line.strip() and (message := self._parse(line)) is not None:
                self._unanswered += "id" in message
                return message
        while self._unanswered:  # the responder's timeout bounds this
            self._answered.clear()
            await self._answered.wait()
        return None

    async def send(self, message: dict[str, Any]) -> None:
        self._write(message)
        if "method" not in message:
            self._unanswered -= 1
            self._answered.set()

    async def close(self) -> None:
        with contextlib.suppress(OSError):
            self._sink.close()

    def _parse(self, line: bytes) -> dict[str, Any] | None:
        try:
            message = parse_object(line.decode("utf-8-sig"))
        except (Malformed, UnicodeDecodeError) as fault:
            self._refuse(
                _PARSE_ERROR, str(fault) if isinstance(fault, Malformed) else "the line is not UTF-8"
            )
            return None
        if not isinstance(message.get("id"), str | int | None):
            self._refuse(_INVALID_REQUEST, "id must be a string or a whole number")
        elif not isinstance(message.get("method"), str):
            # The agent asks nothing of the client, so this cannot be a response.
            self._refuse(_INVALID_REQUEST, "method must be a string", message.get("id"))
        else:
            return message
        return None

    def _refuse(self, code: int, problem: str, request_id: str | int | None = None) -> None:
        self._write({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": problem}})

    def _write(self, message: dict[str, Any]) -> None:
        # Blocking, so that a client that stops reading makes us stop too, and no backlog grows.
        with contextlib.suppress(OSError):  # the client has gone, and the input's end will follow
            self._sink.write(json.dumps(message, separators=(",", ":")).encode() + b"\n")
            self._sink.flush()

    def _read(self, source: BinaryIO, loop: asyncio.AbstractEventLoop) -> None:
        def hand_over(line: bytes) -> None:
            asyncio.run_coroutine_threadsafe(self._lines.put(line), loop).result()

        with contextlib.suppress(RuntimeError, concurrent.futures.CancelledError):  # the loop has ended
            with contextlib.suppress(OSError):
                while line := source.readline(MAX_LINE_BYTES + 1):
                    hand_over(line)
                    while _is_cut(line):
                        line = source.readline(MAX_LINE_BYTES + 1)
            hand_over(b"")


def _is_cut(line: bytes) -> bool:
    return len(line) > MAX_LINE_BYTES and not line.endswith(b"\n")
