"""A plugin in a package of its own teaches `protect()` a new library. The plugin is the SDK guide's."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs/sdk.md"

LIBRARY = """
from types import SimpleNamespace

class Client:
    user_id = "us"

    def __init__(self):
        self.handlers = []

    def _dispatch(self, message):
        for handler in self.handlers:
            handler(message)

    def post(self, room, text):
        return SimpleNamespace(room=room, sender="us", from_bot=True, text=text)
"""

BOT = """
import sys
from types import SimpleNamespace
import loopfuse, pigeon

bot, seen = pigeon.Client(), []
if sys.argv[1:] == ["hookless"]:
    del pigeon.Client._dispatch
guard = loopfuse.protect(bot, {"channels": {"pigeon": {"botLoopProtection": {"maxEventsPerWindow": 3}}}})
bot.handlers.append(lambda message: (seen.append(message.sender), bot.post(message.room, "Hello")))
for sender in ["echo"] * 10 + ["ann"]:
    bot._dispatch(SimpleNamespace(room="loft", sender=sender, from_bot=sender == "echo", text="Hello"))
print(*seen, guard.status().stopped[0].channel)
"""

RUN = """
import asyncio, loopfuse
from loopfuse.sdk.supervisor import Supervisor

asyncio.run(Supervisor(loopfuse.Dispatcher({"channels": {"pigeon": {}}})).start())
"""


@pytest.fixture
def run_bot(tmp_path):
    [plugin] = (
        code
        for code in re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)
        if "bot_types" in code
    )
    (tmp_path / "pigeon.py").write_text(LIBRARY)
    (tmp_path / "loopfuse_pigeon.py").write_text(plugin)
    metadata = tmp_path / "loopfuse_pigeon-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: loopfuse-pigeon\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[loopfuse.channels]\npigeon = loopfuse_pigeon:PigeonChannel\n"
    )

    def run_bot(*arguments, code=BOT):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    return run_bot


def test_its_librarys_loop_is_stopped_and_a_person_is_heard(run_bot):
    done = run_bot()
    assert done.stdout.split() == ["echo", "echo", "echo", "ann", "pigeon"], done.stderr


def test_a_missing_hook_raises_on_attaching(run_bot):
    assert "ProtectError: this version of pigeon has no Client._dispatch" in run_bot("hookless").stderr


def test_running_an_account_of_it_says_that_it_only_protects(run_bot):
    assert "pigeon/default stopped: its plugin has no transport" in run_bot(code=RUN).stderr
