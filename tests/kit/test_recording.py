import subprocess
import sys

import pytest

from loopfuse import Dispatcher, Guard
from loopfuse.sdk.discovery import Plugins
from loopfuse.sdk.supervisor import Supervisor
from loopfuse.sdk.testing import ManualClock, RecordingChannel
from tests.support.messages import bot


def test_the_clock_and_the_recording_channel_need_no_pytest():
    code = "import sys; sys.modules['pytest'] = None; from loopfuse.sdk.testing import ManualClock, RecordingChannel"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


async def test_the_recording_channel_shows_a_stop_and_the_clock_ends_it():
    clock, channel = ManualClock(), RecordingChannel()
    local = {"allowBots": True, "botLoopProtection": {"maxEventsPerWindow": 2}}
    guard = Guard({"channels": {"local": local}}, clock=clock)
    dispatcher = Dispatcher(guard=guard, responder=lambda facts: f"re: {facts.text}")
    async with Supervisor(dispatcher, Plugins({"local": channel})):
        for text in ("one", "two", "three", "four"):
            clock.advance(60 if text == "four" else 0)
            await channel.deliver(bot(channel="local", receiver="default", text=text, mentioned=True))
            await dispatcher.drain()
    assert [message.text for message in channel.sent] == ["re: one", "re: two", "re: four"]
    with pytest.raises(LookupError, match="'default' is not running"):
        await channel.deliver(bot())
