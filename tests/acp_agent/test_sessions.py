"""The agent's bounds, on an injected clock."""

import asyncio
import io
import json

import acp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopfuse.gateway.acp import MAX_PROMPTS_AT_ONCE, Agent
from loopfuse.gateway.acp_sessions import IDLE_SECONDS, MAX_SESSIONS
from loopfuse.sdk.wiring import as_config
from tests.support.messages import Clock

QUIET = as_config({"channels": {"defaults": {"responder": {"callable": f"{__name__}:stay_quiet"}}}})


async def stay_quiet(facts):
    if facts.text == "hang":
        await asyncio.Future()


async def is_known(agent, session):
    try:
        await agent.prompt(session, [])
    except acp.RequestError as error:
        assert error.code == -32002
        return False
    return True


async def open_sessions(agent, clock, count):
    sessions = []
    for _ in range(count):
        clock.advance(1)
        sessions.append((await agent.new_session()).session_id)
    return sessions


def hang(agent, session):
    return asyncio.create_task(agent.prompt(session, [acp.schema.TextContentBlock(type="text", text="hang")]))


async def test_a_full_store_drops_the_longest_idle_and_keeps_one_that_is_answering():
    clock = Clock()
    agent = Agent(QUIET, clock=clock)
    busy, used, idle, next_idle, *_ = await open_sessions(agent, clock, MAX_SESSIONS)
    answering = hang(agent, busy)
    await asyncio.sleep(0)
    assert await is_known(agent, used)
    await open_sessions(agent, clock, 1)
    assert not await is_known(agent, idle)
    assert await is_known(agent, next_idle)

    await open_sessions(agent, clock, MAX_SESSIONS)
    await agent.cancel(busy)
    assert (await answering).stop_reason == "cancelled"
    assert await is_known(agent, busy)
    assert not await is_known(agent, used)


async def test_a_session_expires_after_a_day_idle_and_can_be_resumed():
    clock = Clock()
    agent = Agent(QUIET, clock=clock)
    [session] = await open_sessions(agent, clock, 1)
    for _ in range(2):
        clock.advance(IDLE_SECONDS - 1)
        assert await is_known(agent, session)
    clock.advance(IDLE_SECONDS)
    assert not await is_known(agent, session)
    await agent.resume_session(session)
    assert await is_known(agent, session)


async def test_only_so_many_prompts_are_answered_at_once():
    clock = Clock()
    agent = Agent(QUIET, clock=clock)
    last, *others = await open_sessions(agent, clock, MAX_PROMPTS_AT_ONCE + 1)
    answering = [hang(agent, session) for session in others]
    await asyncio.sleep(0)
    with pytest.raises(acp.RequestError, match="Overloaded"):
        await agent.prompt(last, [])
    for session in others:
        await agent.cancel(session)
    await asyncio.gather(*answering)
    assert await is_known(agent, last)


class Sink(io.BytesIO):
    def close(self):
        """Stay open, to be read afterwards."""


keys = st.sampled_from(
    ["sessionId", "cwd", "prompt", "mcpServers", "protocolVersion", "type", "text", "_meta"]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3) | st.just("text"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=6,
)
methods = st.sampled_from(["initialize", "session/new", "session/load", "session/prompt", "session/cancel"])
requests = st.fixed_dictionaries({"id": values, "method": methods | values, "params": values})
junk = st.binary(max_size=20).map(lambda line: b"?" + line.replace(b"\n", b""))


@settings(max_examples=40)
@given(st.lists(requests.map(lambda request: json.dumps(request).encode()) | junk, max_size=10))
def test_any_line_gets_one_answer_and_never_an_internal_error(lines):
    sink = Sink()
    asyncio.run(Agent(QUIET).serve(io.BytesIO(b"\n".join(lines)), sink))
    answers = [json.loads(line) for line in sink.getvalue().splitlines()]
    assert len(answers) == len(lines)
    assert all("result" in answer or answer["error"]["code"] != -32603 for answer in answers)
