import asyncio
import json
import socket

import pytest

from benchmarks.ports import free_port
from loopfuse.gateway.service import ListenError
from loopfuse.gateway.state_files import find_address
from loopfuse.sdk import AccountError
from tests.service.support import Refused, budget, chat, message, two_accounts, until


def in_place(rig, config):
    rig.save(config)


def by_rename(rig, config):
    rig.save(config, draft := rig.file.with_suffix(".tmp"))
    draft.replace(rig.file)


def by_swapping_a_link(rig, config):
    rig.save(config, target := rig.file.with_name(f"{len(list(rig.file.parent.iterdir()))}.json5"))
    (link := rig.file.with_suffix(".tmp")).symlink_to(target)
    link.replace(rig.file)


@pytest.mark.parametrize("save", [in_place, by_rename, by_swapping_a_link])
async def test_each_save_applies_and_keeps_counters_and_cooldowns(rig, save):
    async with rig.running(two_accounts(**budget(3))):
        assert rig.allowed(4, sender="stopped") == [True, True, True, False]
        assert rig.allowed(2) == [True, True]
        for count in (5, 4):
            save(rig, two_accounts(**budget(count)))
            await until(lambda count=count: rig.limit() == count)
        assert rig.allowed(sender="stopped") == [False]
        assert rig.allowed(3) == [True, True, False]
        assert rig.chat.started == ["ada", "bob"]
        assert rig.service.dispatcher.config is rig.service.guard.config


async def test_a_half_written_or_missing_file_is_refused_until_it_is_whole(rig, caplog):
    async with rig.running(chat(**budget(3))) as client:
        whole = rig.file.read_text().replace("3", "4")
        for text, cause in ((None, "cannot be read"), ("", "is empty"), (whole[:-2], "ends too early")):
            rig.file.unlink() if text is None else rig.file.write_text(text)
            await until(lambda cause=cause: cause in caplog.text)
            read = await client.call("config.get")
            assert (read["valid"], rig.limit()) == (False, 3)
            assert cause in read["issues"][0]["message"]
        assert caplog.text.count("the old one stays in force") == 3
        with pytest.raises(Refused, match="on disk is invalid"):
            await client.patch(chat(**budget(9)))
        rig.file.write_text(whole)
        await until(lambda: rig.limit() == 4)
        assert (await client.call("config.get"))["valid"]


async def test_an_include_is_watched_even_before_it_exists(rig, caplog):
    async with rig.running({}):
        rig.save({"$include": "part.json5"})
        await until(lambda: "part.json5: cannot be read" in caplog.text)
        for count in (4, 5):
            rig.file.with_name("part.json5").write_text(json.dumps(chat(**budget(count))))
            await until(lambda count=count: rig.limit() == count)


async def test_only_the_accounts_that_changed_are_restarted(rig):
    async with rig.running(two_accounts()) as client:
        await client.patch(chat(accounts={"ada": budget(3), "bob": {"cookie": "new"}, "cy": {"cookie": "c"}}))
        assert rig.chat.started == ["ada", "bob", "bob", "cy"]
        assert rig.chat.accounts["bob"].settings.cookie.get_secret_value() == "new"
        await client.patch(chat(accounts={"bob": None, "cy": {"enabled": False}}))
        health = await client.call("health")
        assert health["channels"] == {"chat": {"accounts": {"ada": "connected", "cy": "disabled"}}}
        assert (list(rig.chat.accounts), len(rig.chat.started)) == (["ada"], 4)


async def test_a_changed_account_sends_its_reply_before_it_is_restarted(rig):
    async with rig.running(two_accounts()) as client:
        await rig.begin_reply()
        patch = asyncio.create_task(client.patch(chat(**budget(3), accounts={"ada": {"cookie": "new"}})))
        await until(lambda: rig.limit() == 3)
        await asyncio.sleep(0.05)
        assert rig.chat.started == ["ada", "bob"]
        rig.may_answer.set()
        await patch
        assert ([sent.text for sent in rig.chat.sent], rig.chat.started[2:]) == (["done"], ["ada"])


async def test_a_broken_account_blocks_no_other_change_and_is_tried_again(rig, monkeypatch):
    def refuse(account):
        raise AccountError("no")

    config = chat(accounts={"ada": {"cookie": "a"}, "bob": {"cookie": "${NOT_SET}"}})
    with monkeypatch.context() as broken:
        broken.setattr(rig.chat, "transport", refuse)
        async with rig.running(config) as client:
            broken.undo()
            await client.patch(chat(**budget(3)))
            accounts = (await client.call("guard.status"))["accounts"]
    assert [account["state"] for account in accounts] == ["connected", "failed"]
    assert "NOT_SET" in accounts[1]["problem"]


async def test_a_room_found_by_name_stays_found_and_a_new_name_is_looked_up(rig):
    async with rig.running(two_accounts(groups={"#ops": budget(3)})) as client:
        rig.chat.accounts["ada"].room_resolved("#ops", "room")
        await client.patch(chat(groups={"#ops": budget(4)}))
        assert (rig.limit(), rig.chat.started) == (4, ["ada", "bob"])
        await client.patch(chat(accounts={"ada": {"groups": {"#new": {}}}}))
        assert (rig.limit(), rig.chat.started) == (4, ["ada", "bob", "ada"])
        assert rig.chat.accounts["ada"].named_rooms == ("#new", "#ops")


async def test_who_counts_as_our_bot_follows_the_config(rig):
    async with rig.running(two_accounts()) as client:
        heard = []
        rig.service.dispatcher.on_outcome(lambda facts, *_: heard.append(facts.sender_is_bot))
        for account in ({"cookie": "c", "userId": "maya", "enabled": False}, None):
            await client.patch(chat(accounts={"cy": account}))
            for sender in ("maya", "bob"):
                await rig.chat.deliver(message(sender, sender_is_bot=False))
        assert heard == [True, True, False, True]


async def test_new_auth_limits_apply_to_the_failures_so_far(rig):
    async def guess():
        with pytest.raises(Refused) as refused:
            async with rig.connect(token="wrong"):
                pass
        return refused.value.error["details"]["code"]

    async with rig.running({"gateway": {"auth": {"rateLimit": {"exemptLoopback": False}}}}) as client:
        await guess()
        await client.patch({"gateway": {"auth": {"rateLimit": {"maxAttempts": 2}}}})
        assert [await guess(), await guess()] == ["AUTH_TOKEN_MISMATCH", "AUTH_RATE_LIMITED"]


async def test_a_changed_store_is_said_to_need_a_new_process(rig, caplog):
    async with rig.running({}) as client:
        answer = await client.patch({"store": {"url": "redis://:hunter2@127.0.0.1:1"}})
    assert "only in a new process" in answer["warnings"][0]
    assert "only in a new process" in caplog.text
    assert "hunter2" not in caplog.text


async def test_the_gateway_moves_to_a_new_port_unless_that_is_taken(rig, caplog):
    async with rig.running(two_accounts() | {"gateway": {"port": free_port()}}, port=None) as client:
        await client.patch({"gateway": {"port": (port := free_port())}})
        assert await client.closed() == 1012
        await until(lambda: find_address(rig.file) == ("127.0.0.1", port))
        with socket.create_server(("127.0.0.1", 0)) as taken:
            rig.save(two_accounts() | {"gateway": {"port": taken.getsockname()[1]}})
            await until(lambda: f"It stays on 127.0.0.1:{port}" in caplog.text)
        async with rig.connect() as stayed:
            assert (await stayed.call("health"))["ok"]
        assert rig.chat.started == ["ada", "bob"]


async def test_a_write_of_an_address_that_cannot_be_bound_is_refused(rig):
    async with rig.running({"gateway": {"port": (port := free_port())}}, port=None) as client:
        with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(Refused, match="already in use"):
            await client.patch({"gateway": {"port": taken.getsockname()[1]}})
        for host in ("a..b", "a\0", "a" * 64):
            with pytest.raises(Refused, match="customBindHost: must be an IP address or host name"):
                await client.patch({"gateway": {"bind": "custom", "customBindHost": host}})
        assert not rig.overlay.exists()
        # Its own socket is not in the way.
        await client.patch({"gateway": {"bind": "custom", "customBindHost": "localhost"}})
        await client.closed()
        await until(lambda: find_address(rig.file) == ("localhost", port))


async def test_a_listen_error_names_the_file_that_set_the_port(rig):
    with socket.socket() as taken:
        async with rig.running({"gateway": {"port": free_port()}}, port=None) as client:
            await client.patch({"gateway": {"port": (port := free_port())}})
            await client.closed()
        taken.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        taken.bind(("127.0.0.1", port))
        taken.listen()
        with pytest.raises(ListenError) as refused:
            await rig.build(port=None).start()
    assert f"gateway.port is set in {rig.overlay};" in str(refused.value)


async def test_a_webhook_account_is_not_connected_until_the_gateway_has_a_port(rig, caplog, monkeypatch):
    async def run(transport):
        async with transport._account.listen("/events", None):
            transport._account.connected("ada")
            await asyncio.Future()

    monkeypatch.setattr("loopfuse.sdk.testing.recording._RecordingTransport.run", run)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        async with rig.build(
            chat(cookie="c") | {"gateway": {"port": taken.getsockname()[1]}}, None
        ) as service:
            await until(lambda: "chat/default is not connected: its webhook waits" in caplog.text)
            assert (service.supervisor.health()[0].state, "connected as" in caplog.text) == (
                "connecting",
                False,
            )
            rig.save(chat(cookie="c") | {"gateway": {"port": free_port()}})
            await until(lambda: "chat/default connected as" in caplog.text)


async def test_a_gateway_that_found_its_port_taken_listens_once_the_config_names_a_free_one(rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        async with rig.build(two_accounts() | {"gateway": {"port": taken.getsockname()[1]}}, None) as service:
            assert (service.listening, find_address(rig.file)) == (False, None)
            rig.save(two_accounts() | {"gateway": {"port": free_port()}})
            await until(lambda: service.listening)
            async with rig.connect() as client:
                assert (await client.call("health"))["ok"]


@pytest.mark.parametrize(
    ("written", "meant"), [("key.txt", "{}/parts/key.txt"), ("/key", "/key"), ("~/key", "{}/home/key")]
)
async def test_a_relative_path_starts_at_the_folder_of_its_file(rig, tmp_path, monkeypatch, written, meant):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/chat.json5").write_text(json.dumps({"cookie": "c", "keyFile": written}))
    async with rig.build({"channels": {"chat": {"$include": "parts/chat.json5"}}}):
        assert rig.chat.accounts["default"].settings.key_file == meant.format(tmp_path)
