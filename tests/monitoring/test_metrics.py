import asyncio

from prometheus_client.parser import text_string_to_metric_families

from loopfuse import Facts
from loopfuse.gateway.metrics import MAX_UNCONFIGURED_CHANNELS, OTHER_CHANNELS
from tests.monitoring.support import strict_config, trip
from tests.support.gateway import DEVICES, FACTS, HOOK_TOKEN, TOKEN, running_gateway


async def scrape(gateway):
    """Each value by its name and its labels' values, in the order of the labels' names."""
    families = text_string_to_metric_families(await (await gateway.request("GET", "/metrics", TOKEN)).text())
    return {
        (
            sample.name.removeprefix("loopfuse_"),
            *(value for _, value in sorted(sample.labels.items())),
        ): sample.value
        for family in families
        for sample in family.samples
    }


async def test_it_is_behind_the_gateways_auth(tmp_path):
    async with running_gateway(tmp_path, strict_config(auth={"devices": DEVICES})) as gateway:
        tokens = (None, HOOK_TOKEN, DEVICES["viewer"]["token"], TOKEN)
        statuses = [(await gateway.request("GET", "/metrics", token)).status for token in tokens]
    assert statuses == [401, 401, 200, 200]


async def test_it_counts_verdicts_trips_refusals_and_tables(tmp_path, monkeypatch):
    channels = {"trial": {"botLoopProtection": {"dryRun": True}}, "local": {"accounts": {"ada": {}}}}
    async with running_gateway(tmp_path, strict_config(channels=channels)) as gateway:
        monkeypatch.delattr("loopfuse.core.guard.Guard.status")  # which walks every record
        assert (await scrape(gateway))["trips_total", "trial", "true", "pair_window"] == 0
        await trip(gateway)
        await trip(gateway, channel="trial")
        await gateway.hook()
        await gateway.hook(sender="maya", sender_is_bot=False)
        await gateway.hook(observe=True)
        for _ in range(22):
            await gateway.request("POST", "/hooks/check", "wrong", "203.0.113.9")
        found = await scrape(gateway)
    assert {key[1:]: value for key, value in found.items() if key[0] == "verdicts_total"} == {
        ("chat", "within_limits", "allowed"): 1,
        ("chat", "pair_window", "suppressed"): 2,
        ("chat", "person", "allowed"): 1,
        ("trial", "within_limits", "allowed"): 1,
        ("trial", "pair_window", "dry_run"): 1,
    }
    assert found["trips_total", "chat", "false", "pair_window"] == 1
    assert found["trips_total", "trial", "true", "pair_window"] == 1
    assert (found["refusals_total", "webhook"], found["refusals_total", "auth"]) == (2, 0)
    assert (found["table_entries", "pairs"], found["table_entries", "webhook"]) == (2, 1)
    assert (found["accounts", "local", "connected"], found["accounts", "local", "failed"]) == (1, 0)


async def test_the_dispatchers_verdicts_and_responders_count_once(tmp_path):
    (tmp_path / "timed_bot.py").write_text(
        "import asyncio\n"
        "async def answer(facts):\n"
        "    await asyncio.sleep(0.02)\n"
        "    assert facts.text != 'fail'\n"
    )
    chat = {"groupPolicy": "open", "allowBots": True, "responder": {"callable": "timed_bot:answer"}}
    async with running_gateway(tmp_path, strict_config(channels={"chat": chat})) as gateway:
        for fields in ({}, {}, {"sender": "maya", "sender_is_bot": False, "text": "fail"}):
            await gateway.hook("message", mentioned=True, **fields)
        found = await scrape(gateway)
    assert sorted(value for key, value in found.items() if key[0] == "verdicts_total") == [1, 1, 1]
    assert [found["responder_seconds_count", "chat", outcome] for outcome in ("ok", "failed")] == [1, 1]
    assert found["responder_seconds_bucket", "chat", "0.01", "ok"] == 0
    assert found["responder_seconds_sum", "chat", "ok"] >= 0.02


async def test_callers_cannot_add_labels_without_end(tmp_path):
    names = ['a"b\n', "x" * 41, "\ud800", *(f"made-up-{number}" for number in range(50)), "late"]
    async with running_gateway(tmp_path, strict_config(channels={"late": {}})) as gateway:
        for name in names:
            await trip(gateway, channel=name)
        found = await scrape(gateway)
    trips = {key[1]: value for key, value in found.items() if key[0] == "trips_total" and value}
    assert len(trips) == MAX_UNCONFIGURED_CHANNELS + 2
    assert (trips["late"], trips[OTHER_CHANNELS]) == (1, 53 - MAX_UNCONFIGURED_CHANNELS)
    assert {key[1] for key in found if key[0] == "verdicts_total"} == set(trips)


async def test_trips_in_other_threads_all_count(tmp_path):
    def loop(worker):
        for number in range(100):
            gateway.service.guard.check(Facts(**FACTS | {"conversation": f"{worker}/{number // 2}"}))

    async with running_gateway(tmp_path, strict_config()) as gateway:
        await asyncio.gather(scrape(gateway), *(asyncio.to_thread(loop, worker) for worker in range(4)))
        assert (await scrape(gateway))["trips_total", "chat", "false", "pair_window"] == 200


async def test_a_watcher_that_fails_costs_no_verdict(tmp_path, caplog):
    async with running_gateway(tmp_path) as gateway:
        gateway.service.verdict_watchers.insert(0, lambda facts, verdict: 1 / 0)
        assert (await gateway.hook())["allowed"]
        assert (await scrape(gateway))["verdicts_total", "chat", "within_limits", "allowed"] == 1
    assert "a verdict watcher failed: ZeroDivisionError" in caplog.text
