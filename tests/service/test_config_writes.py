import asyncio
import errno
import json
import os
from contextlib import AsyncExitStack

import pytest

from loopfuse.cli import app
from loopfuse.gateway.service import Service
from tests.service.support import REDACTED, TOKEN, Refused, budget, chat, connect, two_accounts, until

LIMIT = "channels.chat.botLoopProtection.maxEventsPerWindow"


def saved(rig):
    return {
        ".".join(entry["path"]): entry["value"] for entry in json.loads(rig.overlay.read_text())["entries"]
    }


async def test_a_patch_goes_to_the_overlay_and_holds_in_the_next_process(rig):
    async with rig.running(two_accounts(**budget(5))) as client:
        written = rig.file.read_bytes()
        answer = await client.patch(chat(**budget(3)))
        assert answer["changedPaths"] == [LIMIT]
        assert rig.allowed(4) == [True, True, True, False]
        assert (await client.patch(chat(**budget(3))))["noop"]
    assert rig.file.read_bytes() == written
    assert saved(rig) == {LIMIT: 3}
    assert rig.overlay.stat().st_mode & 0o777 == 0o600
    assert sorted(rig.file.parent.iterdir()) == [rig.file, rig.overlay]
    rig.build()
    assert rig.limit() == 3


async def test_explain_names_the_overlay_as_a_source(rig, capsys):
    async with rig.running(chat(botLoopProtection={"windowSeconds": 9})) as client:
        await client.patch(chat(**budget(3)))
    app(["config", "explain", str(rig.file), "--channel", "chat"], result_action="return_value")
    rows = capsys.readouterr().out.splitlines()
    sources = {row.split()[0]: row.split()[3] for row in rows if "channels.chat" in row}
    assert sources == {
        "botLoopProtection.maxEventsPerWindow": "bots.json5.overlay.json:",
        "botLoopProtection.windowSeconds": "bots.json5:",
    }


async def test_applying_what_was_read_keeps_the_secrets_and_writes_none(rig, monkeypatch):
    monkeypatch.setenv("ADA_COOKIE", "expanded-ada")
    monkeypatch.setenv("NEW_COOKIE", "expanded-new")
    accounts = {"ada": {"cookie": "${ADA_COOKIE}"}, "bob": {"cookie": "literal"}}
    async with rig.running(chat(accounts=accounts, allowBots=True) | {"models": {"key": "x"}}) as client:
        read = await client.call("config.get")
        assert (await client.call("config.apply", raw=read["raw"], baseHash=read["hash"]))["noop"]
        assert not rig.overlay.exists()

        block = read["config"]["channels"]["chat"]
        block["accounts"]["cy"] = {"cookie": "${NEW_COOKIE}"}
        del block["allowBots"]
        await client.write("config.apply", read["config"])
        cookies = [account.settings.cookie.get_secret_value() for account in rig.chat.accounts.values()]
        assert cookies == ["expanded-ada", "literal", "expanded-new"]
    assert saved(rig) == {
        "channels.chat.allowBots": None,
        "channels.chat.accounts.cy.cookie": "${NEW_COOKIE}",
    }


async def test_of_writes_from_one_base_exactly_one_wins(rig):
    async with rig.running({}) as first, AsyncExitStack() as stack:
        base = (await first.call("config.get"))["hash"]
        clients = [await stack.enter_async_context(rig.connect()) for _ in range(10)]
        calls = [
            client.call("config.patch", raw=json.dumps(chat(**budget(count))), baseHash=base)
            for count, client in enumerate(clients, 1)
        ]
        answers = await asyncio.gather(*calls, return_exceptions=True)
        [winner] = [count for count, answer in enumerate(answers, 1) if isinstance(answer, dict)]
        refusals = {str(answer) for answer in answers if isinstance(answer, Exception)}
        assert refusals == {"config changed since last load; re-run config.get and retry"}
        assert rig.limit() == winner


async def test_a_write_needs_the_hash_of_the_file_as_it_is_now(rig, monkeypatch):
    monkeypatch.setattr("loopfuse.gateway.live_config.POLL_SECONDS", 600)
    async with rig.running({}) as client:
        with pytest.raises(Refused, match=r"^config base hash required; re-run config\.get and retry$"):
            await client.call("config.patch", raw="{}")
        rig.save(chat(**budget(7)))
        with pytest.raises(Refused, match="config changed since last load"):
            await client.patch(chat(**budget(3)))
        assert rig.limit() == 7


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        ("{ channels: ", "ends too early"),
        ("", "is empty"),
        ("[]", "must be an object"),
        ("[" * 5000, "nested more than"),
        ("{ x: 0x" + "f" * 5000 + " }", "too many digits"),
        ("{ accessGroups: { a: NaN } }", "accessGroups.a: holds NaN or an infinity"),
        ("{ x: [1e999] }", "x: holds NaN or an infinity"),
        (json.dumps({"x" * 2000: dict.fromkeys(range(1100), 1)}), "overlay would be larger than 2 MB"),
        ("{ $include: 'bots.json5' }", "works only in the config file"),
        (json.dumps(chat(**budget(0))), "maxEventsPerWindow: must be a whole number"),
        (json.dumps(chat(responder={"callable": "absent:answer"})), "could not be loaded"),
        (json.dumps(chat(accounts={"ada": {"cookie": "${NOT_SET}"}})), "NOT_SET is unset"),
        (json.dumps(chat(accounts={"ada": {"cookie": None}})), "cookie: is missing"),
        (json.dumps(chat(accounts={"cy": {"cookie": REDACTED}})), "nothing is stored here"),
        (json.dumps(chat(bots=["a"])), "replacePaths"),
        ("{ gateway: { auth: { rateLimit: { lockoutMs: 0 } } } }", "lockoutMs: must be"),
        (json.dumps({"hooks": {"enabled": True, "token": TOKEN}}), "must differ"),
    ],
    ids=lambda text: text[:30],
)
async def test_a_bad_patch_is_explained_and_changes_nothing(rig, raw, cause):
    async with rig.running(two_accounts(bots=["a", "b"])) as client:
        config, base = rig.service.config, (await client.call("config.get"))["hash"]
        with pytest.raises(Refused, match=cause) as refused:
            await client.call("config.patch", raw=raw, baseHash=base)
        assert refused.value.error["code"] == "INVALID_REQUEST"
        assert TOKEN not in str(refused.value.error)
        assert (rig.service.config, rig.chat.started) == (config, ["ada", "bob"])
        assert not rig.overlay.exists()


async def test_a_list_may_grow_and_shrinks_only_when_named(rig):
    async with rig.running(chat(bots=["a"])) as client:
        await client.patch(chat(bots=["a", "b"]))
        answer = await client.patch(chat(bots=["b"]), replacePaths=["channels.chat.bots"])
        assert answer["config"]["channels"]["chat"]["bots"] == ["b"]


async def test_apply_does_not_take_a_null_limit_for_a_missing_one(rig):
    async with rig.running(chat(**budget(3))) as client:
        with pytest.raises(Refused, match="maxEventsPerWindow: is null"):
            await client.write("config.apply", chat(**budget(None)))


async def test_a_failed_write_leaves_the_old_overlay_and_the_old_config(rig, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    async with rig.running({}) as client:
        await client.patch(chat(**budget(3)))
        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(Refused, match="No space left on device"):
            await client.patch(chat(**budget(4)))
        assert (rig.limit(), saved(rig)) == (3, {LIMIT: 3})
        assert sorted(rig.file.parent.iterdir()) == [rig.file, rig.overlay]


async def test_a_write_of_the_files_own_value_removes_the_entry(rig):
    async with rig.running(chat(**budget(5))) as client:
        await client.patch(chat(**budget(3), allowBots=True))
        await client.patch(chat(**budget(5), allowBots=None))
        assert saved(rig) == {}
        for enabled, left in ((False, {"channels.chat.enabled": False}), (True, {})):
            await client.call("plugins.setEnabled", pluginId="chat", enabled=enabled)
            assert saved(rig) == left


@pytest.mark.parametrize("key", ["", "a.b", "\ud800", "line\nbreak", "//"], ids=ascii)
async def test_any_key_survives_the_overlay(rig, key):
    async with rig.running({"other": {key: {key: {}}}}) as client:
        await client.patch({"other": {key: {key: {"value": key}}}})
    assert rig.build().live.written["other"] == {key: {key: {"value": key}}}


async def test_issues_have_one_shape_and_a_nan_in_the_file_is_one(rig):
    async with rig.running({}) as client:
        rig.save({"accessGroups": {"a": float("nan")}})
        await until(lambda: rig.service.live.issues)
        [issue] = (await client.call("config.get"))["issues"]
        assert "accessGroups: holds NaN" in issue["message"]
        with pytest.raises(Refused, match="on disk is invalid") as refused:
            await client.patch(chat(**budget(3)))
        assert refused.value.error["details"] == {"issues": [issue]}


async def test_with_no_config_the_overlay_is_kept_in_the_state_folder(monkeypatch):
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", TOKEN)
    async with Service(port=0) as service, connect(service.address) as client:
        assert not (await client.call("config.get"))["exists"]
        answer = await client.call("config.patch", raw=json.dumps(chat(**budget(3))))
        assert answer["overlayPath"].startswith(os.environ["LOOPFUSE_STATE_DIR"])
    assert Service().live.written == chat(**budget(3))


async def test_a_caller_who_changes_the_token_is_answered_and_then_closed(rig):
    async with rig.running({}) as client:
        assert (await client.patch({"gateway": {"auth": {"token": "another"}}}))["ok"]
        assert await client.closed() == 4001
        async with rig.connect(token="another") as again:
            assert (await again.call("health"))["ok"]
