"""The real `loopfuse run`, as the gateway."""

import socket
from pathlib import Path

import pytest

from loopfuse.gateway.state_files import find_address
from tests.service.support import TOKEN, budget, chat, connect
from tests.support.running import loopfuse_run, wait_until

LOCAL = {"channels": {"local": {"accounts": {"ada": {}}}}}
BROKEN = {"channels": {"matrix": {"accessToken": "no homeserver"}}}


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield str(server.getsockname()[1])


async def test_it_runs_with_no_config_and_can_be_found(tmp_path):
    with loopfuse_run(tmp_path, None) as run:
        token = Path(run.wait_for("clients use the token in").rpartition(" in ")[2]).read_text().strip()
        async with connect(wait_until(lambda: find_address(None), "the address"), token=token) as client:
            assert (await client.call("health"))["channels"] == {}
        assert run.stop() == 0
    assert find_address(None) is None
    assert token not in run.log


async def test_a_save_and_a_restart_in_the_real_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with loopfuse_run(tmp_path, LOCAL | {"gateway": {"auth": {"token": TOKEN}}}) as run:
        run.wait_for("local/ada connected")
        assert find_address("other.json5") is None
        file = Path("loopfuse.json5")
        file.write_text(file.read_text().replace("ada", "bob"))
        run.wait_for("local/bob connected")
        async with connect(address := find_address(file)) as client:
            await client.patch(chat(**budget(3)))
            assert (await client.call("gateway.restart.request"))["restart"]["pid"] == run.process.pid
            assert await client.closed() == 1012
        run.wait_for("local/bob connected", count=2)
        run.wait_for("restarted")
        async with connect(address) as client:
            second = await client.call("gateway.restart.request")
        assert second["status"] == "scheduled"
        assert 10_000 < second["restart"]["delayMs"] <= 30_000
        assert run.stop() == 0
    assert not run.lines("ERROR")


def test_channels_run_on_when_the_port_is_taken(tmp_path, taken_port):
    with loopfuse_run(tmp_path, LOCAL, "--port", taken_port) as run:
        run.wait_for("local/ada connected")
        [line] = run.lines(f"cannot listen on 127.0.0.1:{taken_port}: Address already in use")
        assert "The channels run on" in line
        assert run.stop() == 0


def test_a_taken_port_is_fatal_with_no_channel_to_run(tmp_path, taken_port):
    with loopfuse_run(tmp_path, {}, "--port", taken_port) as run:
        assert run.process.wait(30) == 1
        assert "--port" in run.lines("Address already in use")[0]
        assert "Traceback" not in run.log


async def test_hooks_keep_it_up_when_every_account_has_failed(tmp_path):
    blocks = {"hooks": {"enabled": True, "token": "for-hooks"}, "gateway": {"auth": {"token": TOKEN}}}
    with loopfuse_run(tmp_path, BROKEN | blocks) as run:
        run.wait_for("matrix/default stopped")
        async with connect(find_address(tmp_path / "loopfuse.json5")) as client:
            assert (await client.call("health"))["channels"] == {
                "matrix": {"accounts": {"default": "failed"}}
            }
        assert run.stop() == 0
