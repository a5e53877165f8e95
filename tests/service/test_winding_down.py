"""What a stop, a move, a restart and an account's change do to work under way, over real sockets."""

import asyncio
from collections import Counter, defaultdict
from contextlib import asynccontextmanager

import aiohttp
import pytest

from benchmarks.ports import free_port
from loopfuse.gateway.state_files import find_address
from loopfuse.sdk import AccountError
from loopfuse.sdk.testing import recording
from tests.service.support import chat, message, two_accounts, until
from tests.support.gateway import FACTS, HOOK_TOKEN

REQUEST = "gateway.restart.request"
PERSON = {"sender": "maya", "sender_is_bot": False, "mentioned": True}


class Desk:
    """A responder that echoes each text once the test has finished it, and clients that send texts."""

    def __init__(self, rig, monkeypatch):
        self.rig, self.asked, self.posted = rig, Counter(), {}
        self._finished = defaultdict(asyncio.Event)
        monkeypatch.setattr(rig, "_answer", self._answer)

        async def send(transport, outgoing):
            if outgoing.text.startswith("slow to post"):
                await self._answer_when_finished("posting")
            assert rig.chat.accounts.get(transport._account.id) is transport._account, "a closed transport"
            self.posted[outgoing.text] = transport._account.settings.cookie.get_secret_value()

        monkeypatch.setattr(recording._RecordingTransport, "send", send)

    @asynccontextmanager
    async def running(self):
        blocks = {"hooks": {"enabled": True, "token": HOOK_TOKEN}, "gateway": {"port": free_port()}}
        connector = aiohttp.TCPConnector(force_close=True)
        async with (
            self.rig.running(two_accounts() | blocks, port=None) as client,
            aiohttp.ClientSession(connector=connector) as self._http,
        ):
            yield client

    def finish(self, *texts):
        for text in texts:
            self._finished[text].set()

    async def hear(self, text, account="ada"):
        await self.rig.chat.deliver(message(**PERSON, text=text, conversation=text, account=account))
        await until(lambda: self.asked[text])

    async def hook(self, text, name="message"):
        """The status, the body and Retry-After."""
        url = "http://{}:{}/hooks/{}".format(*self.rig.service.address, name)
        facts = FACTS | PERSON | {"id": text, "text": text, "conversation": text}
        async with self._http.post(url, json=facts, headers={"X-OpenClaw-Token": HOOK_TOKEN}) as response:
            return response.status, await response.json(), response.headers.get("Retry-After")

    async def begin_hook(self, text):
        task = asyncio.create_task(self.hook(text))
        await until(lambda: self.asked[text])
        return task

    async def _answer(self, facts):
        return await self._answer_when_finished(facts.text)

    async def _answer_when_finished(self, text):
        self.asked[text] += 1
        await self._finished[text].wait()
        return text


@pytest.fixture
def desk(rig, monkeypatch):
    return Desk(rig, monkeypatch)


def replied(text):
    return 200, {"ok": True, "outcome": "replied", "reply": {"text": text, "mentions": []}}, None


def is_shed(answer):
    status, body, retry_after = answer
    return (status, body["outcome"], retry_after) == (503, "shed", "2")


async def begin(ending, rig, client):
    """Returns what to await for its end."""
    if ending == "stop":
        return asyncio.create_task(rig.service.close())
    if ending == "move":
        await client.patch({"gateway": {"port": (port := free_port())}})
        return until(lambda: find_address(rig.file) == ("127.0.0.1", port))
    await client.call(REQUEST)
    return until(lambda: rig.service.restarts.count == 1)


@pytest.mark.parametrize("ending", ["stop", "move", "restart"])
async def test_intake_stops_then_what_is_under_way_is_answered_then_the_port_closes(
    rig, desk, caplog, ending
):
    async def slow(params, caller):
        return {"text": await desk._answer_when_finished("call")}

    async with desk.running() as client, rig.connect() as other:
        rig.service.methods.register("slow", slow)
        early, call = await desk.begin_hook("early"), asyncio.create_task(other.call("slow"))
        await until(lambda: desk.asked["call"])
        ended = await begin(ending, rig, client)
        await until(lambda: f"the {ending} waits up to" in caplog.text)
        assert is_shed(await desk.hook("late"))
        assert (await desk.hook("verdict", "check"))[0] == 200
        rig.monotonic.advance(299)
        desk.finish("early", "late")
        assert await early == replied("early")
        await asyncio.sleep(0.1)
        assert (await client.call("health"))["restarts"] == 0
        desk.finish("call")
        assert await call == {"text": "call"}
        assert {await client.closed(), await other.closed()} == {1001 if ending == "stop" else 1012}
        await ended
        if ending != "stop":
            assert await desk.hook("late") == replied("late")
    assert "without waiting" not in caplog.text


async def test_a_message_is_refused_while_a_client_is_slow_to_close(rig, desk):
    async with desk.running() as client:
        await client.call(REQUEST)
        await until(lambda: len(rig.chat.started) == 4)
        assert is_shed(await desk.hook("late"))
        await client.closed()
        await until(lambda: rig.service.restarts.count == 1)
        desk.finish("late")
        assert await desk.hook("late") == replied("late")


@pytest.mark.parametrize("ending", ["move", "restart"])
async def test_a_caller_that_is_cut_short_is_told_and_its_retry_collects_the_reply(rig, desk, caplog, ending):
    async with desk.running() as client:
        cut = await desk.begin_hook("slow")
        ended = await begin(ending, rig, client)
        await until(lambda: "waits up to 300 s" in caplog.text)
        rig.monotonic.advance(300)
        assert is_shed(await cut)
        await client.closed()
        await ended
        retry = asyncio.create_task(desk.hook("slow"))
        await until(lambda: rig.service.is_replying)
        desk.finish("slow")
        assert (await retry, desk.asked["slow"]) == (replied("slow"), 1)


async def test_a_stop_that_runs_out_of_time_answers_503(rig, desk):
    async with desk.running() as client:
        cut = await desk.begin_hook("slow")
        _, code = await asyncio.gather(rig.service.close(0.05), client.closed())
        assert (is_shed(await cut), code) == (True, 1001)


async def test_a_waiting_hook_defers_a_restart(desk):
    async with desk.running() as client:
        early = await desk.begin_hook("early")
        assert (await client.call(REQUEST))["status"] == "deferred"
        desk.finish("early")
        assert (await early, await client.closed()) == (replied("early"), 1012)


async def test_a_busy_gateway_restarts_after_the_replies_that_were_in_flight_and_loses_none(
    rig, desk, caplog
):
    async with desk.running() as client:
        await desk.hear("early")
        assert (await client.call(REQUEST))["status"] == "deferred"
        await until(lambda: "waits up to 300 s" in caplog.text)
        await desk.hear("quick")
        await desk.hear("late")
        desk.finish("quick")
        await until(lambda: "quick" in desk.posted)
        desk.finish("early")
        await client.closed()
        await until(lambda: rig.service.restarts.count == 1)
        desk.finish("late")
        await until(lambda: list(desk.posted) == ["quick", "early", "late"])


async def test_a_changed_account_waits_for_its_own_replies_alone_and_as_long_as_a_restart(rig, desk, caplog):
    async with desk.running() as client:
        await desk.hear("bob's", "bob")
        await desk.hear("early")
        patch = asyncio.create_task(client.patch(chat(accounts={"ada": {"cookie": "new"}})))
        await until(lambda: "an account's change waits up to 300 s" in caplog.text)
        for text in ("slow to post", "late"):
            await desk.hear(text)
        desk.finish("slow to post")
        await until(lambda: desk.asked["posting"])
        rig.monotonic.advance(299)
        for text in ("early", "late", "posting"):
            await asyncio.sleep(0.1)
            assert not patch.done()
            desk.finish(text)
        await patch
        await until(lambda: "late" in desk.posted)
        assert desk.posted == {"early": "ada-secret", "slow to post": "ada-secret", "late": "new"}
        desk.finish("bob's")


async def test_a_restart_that_skips_its_wait_ends_an_accounts_too(rig, desk, caplog):
    async with desk.running() as client, rig.connect() as other:
        await desk.hear("slow")
        patch = asyncio.create_task(other.patch(chat(accounts={"ada": {"cookie": "new"}})))
        await until(lambda: "an account's change waits" in caplog.text)
        assert (await client.call(REQUEST, skipDeferral=True))["status"] == "scheduled"
        assert (await patch)["ok"]
        assert {await client.closed(), await other.closed()} == {1012}
        desk.finish("slow")
        await until(lambda: desk.posted == {"slow": "new"})


@pytest.mark.parametrize("why", ["was removed or switched off", "has stopped", "is now another bot"])
async def test_a_reply_with_no_account_left_to_post_it_is_logged(rig, desk, caplog, monkeypatch, why):
    async def run(transport):
        if why == "has stopped":
            raise AccountError("the cookie was refused")
        transport._account.connected("stranger")
        await asyncio.Future()

    async with desk.running() as client:
        await desk.hear("early")
        monkeypatch.setattr(recording._RecordingTransport, "run", run)
        change = None if "removed" in why else {"cookie": "new"}
        patch = asyncio.create_task(client.patch(chat(accounts={"ada": change})))
        await until(lambda: "an account's change waits" in caplog.text)
        await desk.hear("late")
        desk.finish("early")
        await patch
        desk.finish("late")
        await until(lambda: f"its account {why}" in caplog.text)
        assert list(desk.posted) == ["early"]


@pytest.mark.parametrize("is_ready", [False, True], ids=["still thinking", "reply undelivered"])
async def test_a_caller_that_gave_up_gets_the_reply_by_sending_the_same_id(rig, desk, caplog, is_ready):
    async with desk.running():
        (await desk.begin_hook("slow")).cancel()
        await asyncio.sleep(0.05)
        if is_ready:
            desk.finish("slow")
            await until(lambda: "the hook's caller has gone" in caplog.text)
        retry = asyncio.create_task(desk.hook("slow"))
        await asyncio.sleep(0.1)
        desk.finish("slow")
        assert await retry == replied("slow")
        assert (await desk.hook("slow"))[1]["outcome"] == "duplicate"


async def test_of_copies_that_wait_together_one_gets_the_reply(desk):
    async with desk.running():
        copies = [await desk.begin_hook("twice"), asyncio.create_task(desk.hook("twice"))]
        await asyncio.sleep(0.1)
        desk.finish("twice")
        outcomes = sorted(body["outcome"] for _, body, _ in await asyncio.gather(*copies))
        assert (outcomes, desk.asked["twice"]) == (["duplicate", "replied"], 1)
