"""The restart row of the limiter table, over real sockets."""

import asyncio

import pytest

from tests.service.support import Refused, budget, chat, two_accounts, until

REQUEST = "gateway.restart.request"


async def restarted(rig, count):
    await until(lambda: rig.service.restarts.count == count)


async def stays_up(client):
    await asyncio.sleep(0.1)
    return (await client.call("health"))["restarts"]


async def test_requests_inside_the_cooldown_are_scheduled_for_its_end_and_coalesce(rig):
    async with rig.running(two_accounts()) as client:
        first = await client.call(REQUEST, reason="x" * 500)
        assert (first["status"], first["restart"]["delayMs"]) == ("scheduled", 0)
        assert first["restart"]["reason"] == "x" * 200
        assert await client.closed() == 1012
        await restarted(rig, 1)
        assert rig.chat.started == ["ada", "bob"] * 2

        async with rig.connect() as again:
            plans = []
            for _ in range(2):
                rig.monotonic.advance(10)
                answer = await again.call(REQUEST)
                plans.append((answer["status"], answer["restart"]["delayMs"], answer["restart"]["coalesced"]))
            assert plans == [("scheduled", 20_000, False), ("coalesced", 10_000, True)]
            rig.monotonic.advance(9.5)
            assert await stays_up(again) == 1
            rig.monotonic.advance(0.5)
            assert await again.closed() == 1012
        await restarted(rig, 2)
        rig.monotonic.advance(600)
        async with rig.connect() as last:
            assert await stays_up(last) == 2
        assert rig.chat.started == ["ada", "bob"] * 3


async def test_each_request_spends_a_write_slot_and_a_restart_gives_none_back(rig):
    async with rig.running({}) as client:
        await client.call(REQUEST)
        await client.closed()
        await restarted(rig, 1)
        async with rig.connect() as again:
            for _ in range(29):
                await again.call(REQUEST)
            with pytest.raises(Refused) as refused:
                await again.call(REQUEST)
    assert refused.value.error == {
        "code": "UNAVAILABLE",
        "message": "rate limit exceeded for gateway.restart.request; retry after 60s",
        "retryable": True,
        "retryAfterMs": 60_000,
        "details": {"method": REQUEST, "limit": "30 per 60s"},
    }


async def test_lockouts_and_the_guards_state_survive(rig):
    limit = {"maxAttempts": 1, "exemptLoopback": False}
    async with rig.running(chat(**budget(2)) | {"gateway": {"auth": {"rateLimit": limit}}}) as client:
        assert rig.allowed(3) == [True, True, False]
        with pytest.raises(Refused, match="mismatch"):
            async with rig.connect(token="wrong"):
                pass
        await client.call(REQUEST)
        await client.closed()
        await restarted(rig, 1)
        with pytest.raises(Refused, match="too many failed") as refused:
            async with rig.connect():
                pass
        assert refused.value.error["retryAfterMs"] == 300_000
        assert rig.allowed() == [False]


async def test_it_waits_for_a_reply_in_flight_and_answers_again_afterwards(rig, caplog):
    async with rig.running(two_accounts()) as client:
        await rig.begin_reply()
        await client.call(REQUEST)
        assert await stays_up(client) == 0
        assert (await client.call(REQUEST))["status"] == "coalesced"
        assert "waits up to 300 s" in caplog.text
        rig.may_answer.set()
        await client.closed()
        assert len(rig.chat.sent) == 1
        await restarted(rig, 1)
        await rig.begin_reply()
        rig.may_answer.set()
        await until(lambda: len(rig.chat.sent) == 2)


@pytest.mark.parametrize("skip", [False, True], ids=["deadline", "skipDeferral"])
async def test_a_reply_that_never_comes_does_not_hold_it_for_ever(rig, caplog, skip):
    async with rig.running(two_accounts()) as client:
        await rig.begin_reply()
        await client.call(REQUEST)
        assert await stays_up(client) == 0
        await client.call(REQUEST, skipDeferral=True) if skip else rig.monotonic.advance(300)
        await client.closed()
        await restarted(rig, 1)
        assert "without waiting for replies" in caplog.text
        rig.may_answer.set()


async def test_a_restart_that_failed_does_not_swallow_later_requests(rig, caplog, monkeypatch):
    async def fail(patience, restarting):
        raise RuntimeError

    async with rig.running({}) as client:
        with monkeypatch.context() as broken:
            broken.setattr(rig.service.server, "stop", fail)
            await client.call(REQUEST)
            await until(lambda: "the restart failed" in caplog.text)
        rig.monotonic.advance(30)
        assert (await client.call(REQUEST))["status"] == "scheduled"
        assert await client.closed() == 1012
        await restarted(rig, 1)


async def test_a_pending_restart_does_not_outlive_the_service(rig):
    async with rig.running(two_accounts()) as client:
        rig.service.limiters.restart.begin()
        await client.call(REQUEST)
    rig.monotonic.advance(30)
    await asyncio.sleep(0.05)
    assert (rig.chat.accounts, rig.service.listening) == ({}, False)
