"""A real redis-server on loopback, for the benchmarks and the tests."""

from __future__ import annotations

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from typing import Self

import redis

from benchmarks.ports import free_port

PROGRAM = shutil.which(os.environ.get("LOOPFUSE_REDIS_SERVER", "redis-server"))


class RedisServer:
    def __init__(self, *options: str, port: int | None = None) -> None:
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        self._options = options
        self._folder = tempfile.TemporaryDirectory()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()
        self.client.close()
        self._folder.cleanup()

    def start(self) -> None:
        assert PROGRAM is not None, "redis-server is not installed"
        command = [PROGRAM, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self._options]
        self._process = subprocess.Popen(command, cwd=self._folder.name, stdout=subprocess.DEVNULL)
        while self._process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.01)
        raise RuntimeError(f"{command} ended with status {self._process.returncode}")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def stall(self) -> None:
        self._process.send_signal(signal.SIGSTOP)

    def carry_on(self) -> None:
        self._process.send_signal(signal.SIGCONT)
