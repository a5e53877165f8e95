import pytest

from loopfuse.gateway.methods import READ, Params
from tests.service.support import Refused, budget, two_accounts

WRITES = [
    "config.apply",
    "config.patch",
    "gateway.restart.request",
    "guard.release",
    "page.release",
    "plugins.setEnabled",
]
READS = ["config.get", "guard.status", "health", "page.view", "plugins.list"]


async def spend(client, method, **params):
    """Whether each of 31 calls was refused as one too many."""
    limited = []
    for _ in range(31):
        try:
            await client.call(method, **params)
            limited.append(False)
        except Refused as refused:
            limited.append("rate limit exceeded" in str(refused))
    return limited


async def test_every_method_that_changes_something_is_limited_and_closed_to_readers(rig):
    config = {"gateway": {"auth": {"devices": {"viewer": {"token": "viewer-token"}}}}}
    async with rig.running(config) as client, rig.connect(deviceToken="viewer-token") as viewer:
        assert sorted(rig.service.methods) == sorted([*WRITES, *READS, "config.explain"])
        for method in WRITES:
            assert await spend(client, method, unknown=True) == [False] * 30 + [True]
            with pytest.raises(Refused, match="missing scope"):
                await viewer.call(method)
        for method in READS:
            assert await viewer.call(method)
            assert not any(await spend(viewer, method))
        lockouts = (await viewer.call("guard.status"))["lockouts"]
    assert sorted(lockouts, key=lambda lockout: lockout["scope"]) == [
        {"limiter": "writes", "scope": method, "key": "127.0.0.1", "retryAfterMs": 60_000}
        for method in WRITES
    ]


async def test_status_shows_a_stop_and_release_lifts_only_that(rig):
    async with rig.running(two_accounts(**budget(2))) as client:
        for sender, count in (("one", 3), ("two", 3), ("near", 1)):
            rig.allowed(count, sender=sender)
        rig.clock.advance(15)
        status = await client.call("guard.status")
        assert status["stopped"][0] == {
            "channel": "chat",
            "account": "ada",
            "conversation": "room",
            "thread": None,
            "bots": ["ada", "one"],
            "reason": "pair_window",
            "used": 2,
            "limit": 2,
            "stopped": True,
            "dryRun": False,
            "retryAfterMs": 45_000,
        }
        assert (status["stoppedCount"], status["running"][0]["bots"]) == (2, ["ada", "near"])
        assert [(each["userId"], each["state"]) for each in status["accounts"]] == [
            ("ada", "connected"),
            ("bob", "connected"),
        ]
        with pytest.raises(Refused, match="or set all: true"):
            await client.call("guard.release", bot=None)
        assert (await client.call("guard.release", bot="one"))["released"] == 1
        assert rig.allowed(sender="one") + rig.allowed(sender="two") == [True, False]
        assert (await client.call("guard.release", all=True))["released"] == 1


async def test_a_plugin_is_switched_off_and_on(rig):
    async with rig.running(two_accounts()) as client:
        listed = {plugin["id"]: plugin for plugin in (await client.call("plugins.list"))["plugins"]}
        assert (listed["chat"]["state"], listed["local"]["state"]) == ("enabled", "disabled")
        assert listed["local"]["package"] == "loopfuse"
        answer = await client.call("plugins.setEnabled", pluginId="chat", enabled=False)
        assert (answer["plugin"]["enabled"], rig.chat.accounts) == (False, {})
        await client.call("plugins.setEnabled", pluginId="chat", enabled=True)
        assert list(rig.chat.accounts) == ["ada", "bob"]
        with pytest.raises(Refused, match=r"^plugin not installed: pigeon$"):
            await client.call("plugins.setEnabled", pluginId="pigeon", enabled=True)


class Echo(Params):
    some_text: str


async def echo(params, caller):
    return {"text": params.some_text}


async def test_a_host_program_adds_a_write_which_is_limited(rig):
    async with rig.running({}) as client:
        rig.service.methods.register("host.echo", echo, params=Echo, write=True)
        assert await spend(client, "host.echo", someText="hi") == [False] * 30 + [True]


async def test_a_plugins_methods_exist_while_it_is_enabled_and_replace_none_of_ours(rig, caplog):
    def register_methods(methods):
        methods.register("chat.echo", echo, params=Echo, write=True)
        methods.register("health", echo, params=Echo, scope=READ)

    rig.chat.register_methods = register_methods
    async with rig.running(two_accounts()) as client:
        assert await client.call("chat.echo", someText="hi") == {"text": "hi"}
        assert await spend(client, "chat.echo", someText="hi") == [False] * 29 + [True] * 2
        await client.call("plugins.setEnabled", pluginId="chat", enabled=False)
        with pytest.raises(Refused, match="unknown method"):
            await client.call("chat.echo", someText="hi")
        assert (await client.call("health"))["ok"]
        assert "the name is taken" in caplog.text


async def test_a_plugin_that_fails_to_register_still_runs(rig, caplog):
    rig.chat.register_methods = lambda methods: 1 / 0
    async with rig.running(two_accounts()):
        assert list(rig.chat.accounts) == ["ada", "bob"]
        assert "ZeroDivisionError" in caplog.text
