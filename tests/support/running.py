"""Runs the real `loopfuse run` as a subprocess."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager


def wait_until(condition, what, timeout=30):
    """Return the first true result of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.05)
    return result


class Running:
    def __init__(self, process, log_file):
        self.process = process
        self._log_file = log_file

    @property
    def log(self):
        return self._log_file.read_text(errors="replace")

    def lines(self, text):
        return [line for line in self.log.splitlines() if text in line]

    def wait_for(self, text, count=1, timeout=30):
        """Wait until `count` lines of the log hold `text`, and return the last of those."""

        def enough():
            ended = self.process.poll() is not None
            lines = self.lines(text)
            assert len(lines) >= count or not ended, f"loopfuse ended before it logged {text!r}"
            return len(lines) >= count and lines[count - 1]

        return wait_until(enough, f"{count} log line(s) with {text!r}", timeout)

    def stop(self, how=signal.SIGTERM):
        """Ask it to stop, and return its exit status."""
        self.process.send_signal(how)
        return self.process.wait(30)


@contextmanager
def loopfuse_run(folder, config, *arguments):
    """Write the mapping `config` into `folder`, where responder modules may sit, and run it.

    It listens on the config's `gateway.port` if there is one, and otherwise on a free port.
    """
    config_file, log_file = folder / "loopfuse.json5", folder / "loopfuse.log"
    command = [sys.executable, "-m", "loopfuse", "run", *arguments]
    if config is not None:
        config_file.write_text(json.dumps(config))
        command.append(str(config_file))
    if "port" not in (config or {}).get("gateway", {}) and "--port" not in arguments:
        command += ["--port", "0"]
    # A fixture with a wider scope than one test would otherwise get the user's own state folder.
    environment = {"LOOPFUSE_STATE_DIR": str(folder / "state"), **os.environ}
    with log_file.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
        )
    running = Running(process, log_file)
    try:
        yield running
    finally:
        process.kill()
        process.wait()
        print(running.log)  # pytest shows it when the test fails
