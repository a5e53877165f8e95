"""`loopfuse acp` as a subprocess, driven by the ACP package's client or by raw lines."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import acp
import pytest
from acp import schema
from aiohttp import web
from aiohttp.test_utils import TestServer

from loopfuse.gateway.acp_stdio import MAX_LINE_BYTES

COMMAND = [sys.executable, "-m", "loopfuse", "acp"]
BOT = """
import asyncio, os, subprocess, sys
print("noise on import")

async def answer(facts):
    if facts.text == "hang":
        await asyncio.Future()
    if facts.text == "slow":
        await asyncio.sleep(5.5)
    if facts.text == "fail":
        raise ValueError("private words")
    if facts.text == "noise":
        print("noise from print")
        os.write(1, b"noise from fd 1\\n")
        subprocess.run([sys.executable, "-c", "import sys; print('noise from a child', sys.stdin.read())"])
    if facts.text == "who":
        return f"{facts.channel} {facts.conversation} {facts.sender_is_bot} {facts.is_direct}"
    return None if facts.text == "hush" else f"heard {facts.text}"

def other(facts):
    return "the other one"
"""


@pytest.fixture
def write_config(tmp_path):
    def write(**channels):
        (tmp_path / "acp_bot.py").write_text(BOT)
        (tmp_path / "config.json5").write_text(json.dumps({"channels": channels}))
        return str(tmp_path / "config.json5")

    return write


@pytest.fixture
def config(write_config):
    return write_config(defaults={"responder": {"callable": "acp_bot:answer"}})


class Editor:
    def __init__(self):
        self.heard = asyncio.Queue()

    async def session_update(self, session_id, update, **_):
        self.heard.put_nowait(update.content.text)

    async def new(self):
        return (await self.agent.new_session(cwd="/", mcp_servers=[])).session_id

    async def prompt(self, session, text):
        return (await self.agent.prompt(session_id=session, prompt=[block(text)])).stop_reason

    async def ask(self, session, text):
        assert await self.prompt(session, text) == "end_turn"
        return await self.heard.get()


def block(text):
    return schema.TextContentBlock(type="text", text=text)


@asynccontextmanager
async def editor_of(*arguments):
    editor = Editor()
    async with acp.spawn_agent_process(editor, *COMMAND, *arguments, env=os.environ) as (editor.agent, _):
        editor.hello = await editor.agent.initialize(protocol_version=1)
        yield editor


def request(number, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode()


def conversation(text):
    return [
        request(1, "session/resume", sessionId="s", cwd="/"),
        request(2, "session/prompt", sessionId="s", prompt=[{"type": "text", "text": text}]),
    ]


def pipe(lines, *arguments):
    """The exit status, the messages on stdout, and stderr."""
    done = subprocess.run([*COMMAND, *arguments], input=b"\n".join(lines), capture_output=True, check=False)
    assert b"Traceback" not in done.stderr
    return done.returncode, [json.loads(line) for line in done.stdout.splitlines()], done.stderr.decode()


def said(messages):
    return [message["params"]["update"]["content"]["text"] for message in messages if "params" in message]


async def test_prompts_reach_the_responder(config):
    async with editor_of(config) as editor:
        assert (editor.hello.protocol_version, editor.hello.agent_info.name) == (1, "loopfuse")
        session = await editor.new()
        assert await editor.ask(session, "grüß 🙂") == "heard grüß 🙂"
        assert await editor.prompt(session, "hush") == "end_turn"
        assert await editor.ask(session, "who") == f"acp {session} False True"

        link = schema.ResourceContentBlock(type="resource_link", name="a", uri="file:///a")
        contents = schema.TextResourceContents(uri="file:///b", text="body")
        embedded = schema.EmbeddedResourceContentBlock(type="resource", resource=contents)
        await editor.agent.prompt(session_id=session, prompt=[block("see"), link, embedded])
        assert await editor.heard.get() == "heard see\nfile:///a\nfile:///b\nbody"

        image = schema.ImageContentBlock(type="image", data="", mime_type="image/png")
        with pytest.raises(acp.RequestError, match="only text"):
            await editor.agent.prompt(session_id=session, prompt=[image])
        with pytest.raises(acp.RequestError) as unknown:
            await editor.prompt("no such session", "hi")
        assert unknown.value.code == -32002


async def test_the_121st_session_is_refused_and_a_new_agent_starts_afresh(config):
    async with editor_of(config) as editor, editor_of() as second:
        results = await asyncio.gather(*(editor.new() for _ in range(130)), return_exceptions=True)
        sessions = {result for result in results if isinstance(result, str)}
        errors = [result for result in results if isinstance(result, acp.RequestError)]
        assert (len(sessions), len(errors)) == (120, 10)
        for error in errors:
            text = r"ACP session creation rate limit exceeded for newSession; retry after ([1-9]|10)s\."
            assert re.fullmatch(text, str(error))
            assert (error.code, error.data["details"]) == (-32603, str(error))

        known = sessions.pop()
        for method, name in ((editor.agent.load_session, "load"), (editor.agent.resume_session, "resume")):
            await method(session_id=known, cwd="/", mcp_servers=[])
            with pytest.raises(acp.RequestError, match=f"exceeded for {name}Session; retry after"):
                await method(session_id="unknown", cwd="/", mcp_servers=[])
        assert await editor.ask(known, "on") == "heard on"
        assert await second.new()


async def test_cancel_ends_a_prompt_and_other_sessions_do_not_wait_for_it(config):
    async with editor_of(config) as editor:
        slow, quick = await editor.new(), await editor.new()
        hanging = asyncio.create_task(editor.prompt(slow, "hang"))
        await asyncio.sleep(0)
        assert await editor.ask(quick, "hi") == "heard hi"
        with pytest.raises(acp.RequestError, match="still answering"):
            await editor.prompt(slow, "again")
        await editor.agent.cancel(session_id=slow)
        assert await hanging == "cancelled"
        assert await editor.ask(slow, "again") == "heard again"


async def test_a_url_can_be_the_responder(write_config):
    async def shout(posted):
        return web.json_response({"text": (await posted.json())["text"].upper()})

    app = web.Application()
    app.router.add_post("/", shout)
    async with TestServer(app) as server:
        config = write_config(defaults={"responder": {"url": str(server.make_url("/"))}})
        async with editor_of(config) as editor:
            assert await editor.ask(await editor.new(), "hi") == "HI"


def test_what_a_responder_prints_goes_to_stderr(config):
    status, messages, log = pipe(conversation("noise"), config)
    assert (status, said(messages), len(messages)) == (0, ["heard noise"], 3)
    for source in ("on import", "from print", "from fd 1", "from a child"):
        assert f"noise {source}" in log


def test_a_slow_answer_still_comes_after_stdin_has_ended(config):
    status, messages, _ = pipe(conversation("slow"), config)
    assert (status, said(messages)) == (0, ["heard slow"])


def test_after_stdin_has_ended_a_responder_that_hangs_gets_its_own_timeout(write_config):
    config = write_config(defaults={"responder": {"callable": "acp_bot:answer", "timeoutSeconds": 0.2}})
    assert "no answer in 0.2 s" in pipe(conversation("hang"), config)[1][-1]["error"]["message"]


def test_a_failing_responder_gives_an_error_without_its_words(config):
    status, messages, log = pipe(conversation("fail"), config)
    assert status == 0
    assert messages[-1]["error"]["message"].startswith("the responder failed: it raised ValueError")
    assert "ValueError" in log
    assert "private words" not in f"{messages}{log}"


def test_malformed_lines_get_errors_and_the_agent_goes_on(config):
    bad = {
        b"{not json": "invalid JSON",
        b"\xff\xfe": "not UTF-8",
        b"[]": "expected a JSON object",
        b"[" * 100_000: "nested",
        b'{"id":' + b"9" * 5000 + b"}": "too many digits",
        b'{"id":[],"method":"initialize"}': "id must be",
        b'{"id":7,"method":[]}': "method must be",
        b" " * (2 * MAX_LINE_BYTES + 5) + b"{}": "is over 8,388,608 bytes",
        request(7, "session/new"): "Invalid params",
        request(7, "session/resume", sessionId="s" * 2000, cwd="/"): "sessionId must be",
        request(7, "no/such"): "Method not found",
    }
    opening, prompt = conversation("half \ud83d")
    status, messages, _ = pipe(
        [*bad, b"", b"\xef\xbb\xbf" + opening + b"\r", prompt.ljust(MAX_LINE_BYTES)], config
    )
    errors = [message["error"]["message"] for message in messages if "error" in message]
    assert (status, said(messages)) == (0, ["heard half \ud83d"])
    for error, expected in zip(errors, bad.values(), strict=True):
        assert expected in error


@pytest.mark.parametrize(
    ("responders", "expected"),
    [
        ({"local": "other"}, ["the other one"]),
        ({"local": "other", "defaults": "answer"}, ["heard hi"]),
        ({"local": "other", "slack": "answer"}, []),
    ],
)
def test_it_takes_the_default_responder_or_the_only_one(write_config, responders, expected):
    channels = {name: {"responder": {"callable": f"acp_bot:{to}"}} for name, to in responders.items()}
    assert said(pipe(conversation("hi"), write_config(**channels))[1]) == expected


def test_with_no_config_a_prompt_says_what_to_set():
    status, messages, log = pipe(conversation("hi"))
    assert status == 0
    assert "channels.defaults.responder" in messages[-1]["error"]["message"]
    assert "channels.defaults.responder" in log


def test_a_mistake_in_the_config_stops_it_at_start(write_config, tmp_path):
    broken = write_config(defaults={"responder": {"callable": "acp_bot:absent"}})
    for path, cause in ((broken, "acp_bot:absent"), (str(tmp_path / "gone.json5"), "gone.json5")):
        status, messages, log = pipe([], path)
        assert (status, messages) == (1, [])
        assert cause in log


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['acp'] = None; from loopfuse.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "acp"], input=b"", capture_output=True, check=False)
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"loopfuse[acp]" in done.stderr


def test_ctrl_c_ends_it_quietly_during_a_prompt(config):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, config], **pipes) as agent:
        agent.stdin.write(b"\n".join([*conversation("hang"), request(3, "session/new", cwd="/"), b""]))
        agent.stdin.flush()
        assert [json.loads(agent.stdout.readline())["id"] for _ in range(2)] == [1, 3]
        agent.send_signal(signal.SIGINT)
        assert agent.wait(30) == 0
        assert agent.stderr.read().split() == b"noise on import".split()
