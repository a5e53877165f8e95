"""Seats a person in the lobby: they speak on standard input and read on standard output."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import logging
import os
import re
import threading

from loopfuse.channels.local.chat import LOBBY, LocalChat, Post

log = logging.getLogger("loopfuse.local")

PERSON = "you"
MAX_LINE_BYTES = 65_536
_STDIN = 0
_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0)) if code != 0x09}


class Terminal:
    def __init__(self, chat: LocalChat) -> None:
        self._chat = chat
        self._reader: threading.Thread | None = None

    def attach(self) -> None:
        """Start showing posts and reading lines. Does nothing the second time."""
        if self._reader is not None:
            return
        self._chat.on_post(_show)
        loop = asyncio.get_running_loop()
        # A daemon, because a blocked read cannot be cancelled and must not hold up the exit.
        self._reader = threading.Thread(target=self._read, args=(loop,), name="loopfuse-stdin", daemon=True)
        # Later, so that all accounts that start together are in the room by then.
        loop.call_soon(self._greet)
        self._reader.start()

    def _greet(self) -> None:
        if (members := self._chat.members) and os.isatty(_STDIN):
            print(f"You are in the {LOBBY} with {', '.join(members)}. Try: @{members[0]} hello", flush=True)

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        # Unbuffered: a buffer's lock, held by a daemon thread, aborts the interpreter at exit.
        with (
            contextlib.suppress(OSError, RuntimeError, concurrent.futures.CancelledError),
            open(_STDIN, "rb", buffering=0, closefd=False) as stdin,
        ):
            while line := stdin.readline(MAX_LINE_BYTES + 1):
                if len(line) > MAX_LINE_BYTES:
                    log.error("a line of over %d bytes was not posted", MAX_LINE_BYTES)
                    while line and not line.endswith(b"\n"):
                        line = stdin.readline(MAX_LINE_BYTES)
                elif text := line.decode("utf-8-sig", errors="replace").strip():
                    asyncio.run_coroutine_threadsafe(self._say(text), loop).result()

    async def _say(self, text: str) -> None:
        mentions = [
            member
            for member in self._chat.members
            if re.search(rf"(?<!\w)@{re.escape(member)}(?![\w-])", text, re.IGNORECASE)
        ]
        await self._chat.post(PERSON, text, mentions=mentions)


def _show(post: Post) -> None:
    if not post.from_bot:
        return
    said = " ".join([f"{post.sender}:", *(f"@{user}" for user in post.mentions), post.text])
    # A bot's text stays text: it gets no escape codes, and no line that passes for another speaker's.
    print("\n    ".join(line.translate(_CONTROLS) for line in said.splitlines()), flush=True)
