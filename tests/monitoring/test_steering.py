"""`loopfuse status` and `loopfuse release`, against a real gateway."""

import asyncio
import json
import re
import socket

import pytest
from aiohttp import web

from benchmarks import ports
from loopfuse.cli import app
from loopfuse.gateway.credentials import secret_file
from loopfuse.gateway.state_files import find_address, record_address
from tests.monitoring.support import Ran, http_server, shell, strict_config, trip
from tests.support.gateway import DEVICES, TOKEN, running_gateway
from tests.support.running import loopfuse_run

LONG_ROOM = "!OGEhHVWSdvArJzumhm0123456789abcdef:matrix.example.org"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "loopfuse.json5"


@pytest.fixture
def loopfuse(capsys, monkeypatch):
    """The command line, without the cost of a process."""
    monkeypatch.setenv("COLUMNS", "80")

    async def run(*words):
        status = await asyncio.to_thread(app, list(map(str, words)), result_action="return_value")
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
async def gateway(tmp_path):
    async with running_gateway(tmp_path, strict_config(auth={"devices": DEVICES})) as gateway:
        yield gateway


@pytest.fixture
def free_port():
    return ports.free_port()


class Stranger:
    """Another program, which would take a secret if it were offered one."""

    def __init__(self):
        self.heard = []

    async def handle(self, request):
        self.heard.append(f"{request.path_qs} {request.headers}")
        connection = web.WebSocketResponse()
        if not connection.can_prepare(request):
            return web.json_response({})
        await connection.prepare(request)
        await connection.send_json({"type": "event", "event": "connect.challenge"})
        self.heard.append(await connection.receive_str())
        return connection


def commands(text):
    return re.findall(r"^ +(loopfuse release(?:.*\\\n)*.*)", text, re.MULTILINE)


def stopped(gateway):
    return {(stop.conversation, *stop.bots) for stop in gateway.service.guard.status().stopped}


async def test_it_finds_the_real_process_and_its_generated_secret(tmp_path, file):
    channels = {"local": {"accounts": {"ada": {}}}, "matrix": {"accessToken": "no homeserver"}}
    with loopfuse_run(tmp_path, {"channels": channels}) as run:
        run.wait_for("local/ada connected")
        run.wait_for("matrix/default stopped")
        ran = await shell(f"cd {tmp_path} && loopfuse status loopfuse.json5")
    assert (ran.status, ran.err) == (0, "")
    assert re.search(r"local/ada +connected +\d+s +ada\n", ran.out)
    assert re.search(r"matrix/default +failed +\d+s\n[^:]*.*homeserver", ran.out, re.DOTALL)
    assert "Stopped: none" in ran.out
    assert "Store" not in ran.out

    assert find_address(file) is not None  # it was killed
    ran = await shell(f"loopfuse status --config {file}")
    assert (ran.status, ran.out) == (3, "")
    assert "no gateway is running" in ran.err


async def test_it_finds_a_gateway_that_runs_on_no_config(tmp_path, loopfuse):
    with loopfuse_run(tmp_path, None) as run:
        run.wait_for("only the gateway is up")
        assert json.loads((await loopfuse("status", "--json")).out)["stopped"] == []


async def test_it_shows_stops_those_near_a_limit_and_lockouts(tmp_path, file, loopfuse):
    limits = {"maxEventsPerWindow": 4, "cooldownSeconds": 300}
    async with running_gateway(tmp_path, strict_config(limits)) as gateway:
        for room, count in (("loop", 5), ("close", 3), ("calm", 1)):
            for _ in range(count):
                await gateway.hook(conversation=room)
        for _ in range(10):
            await gateway.attempt({"token": "wrong"}, "203.0.113.9")
        gateway.clock.advance(1)
        text = (await loopfuse("status", file)).out
        data = json.loads((await loopfuse("status", "--config", file, "--json")).out)
    assert re.search(r"chat/default +loop +A +us +pair_window +4m 59s\n", text)
    assert re.search(r"chat/default +close +A +us +pair_window +3/4\n", text)
    assert "calm" not in text
    assert re.search(r"auth +shared-secret +203.0.113.9 +4m 59s\n", text)
    assert [(stop["conversation"], stop["retryAfterMs"]) for stop in data["stopped"]] == [("loop", 299_000)]
    assert (data["ok"], data["url"], data["store"], data["lockoutCount"]) == (True, gateway.url, "memory", 1)


async def test_it_says_when_the_store_is_unreachable(tmp_path, file, loopfuse, free_port):
    async with running_gateway(
        tmp_path, strict_config(store={"url": f"redis://127.0.0.1:{free_port}"})
    ) as run:
        assert "Store: UNREACHABLE" in (await loopfuse("status", file)).out
        run.service.guard.close()


async def test_long_ids_stay_whole_at_80_columns(gateway, loopfuse):
    await trip(gateway, conversation=LONG_ROOM, sender="@helpdesk-assistant:matrix.example.org")
    text = (await loopfuse("status", gateway.service.config.path)).out
    assert re.search(f"CONVERSATION +{LONG_ROOM}\n", text)
    assert f"--conversation='{LONG_ROOM}'" in text
    assert max(len(line) for line in text.splitlines() if "--config" not in line) <= 80


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
async def test_names_stay_text_and_each_printed_command_lifts_its_own_stop(gateway, file, tmp_path, encoding):
    room = "-100 [bold]x[/] 'q' \"$(touch made)\" `touch made` zoë!"
    await trip(gateway, conversation=room, sender="\x1b[2J\u202e\n'; touch made #\\")
    await trip(gateway, conversation=room, sender="zed")
    ran = await shell(f"loopfuse status {file}", PYTHONIOENCODING=encoding)
    assert "[bold]x[/]" in ran.out
    assert ran.out.replace("\n", "").isprintable()
    first, _ = sorted(commands(ran.out), key=lambda command: "zed" in command)
    assert (await shell(f"cd {tmp_path}\n{first}")).out == "Released 1 stop(s).\n"
    assert stopped(gateway) == {(room, "us", "zed")}
    assert not (tmp_path / "made").exists()


async def test_a_turn_rules_stop_is_released_in_its_thread_alone(tmp_path, file, loopfuse):
    limits = {"maxEventsPerWindow": 100, "maxBotTurns": 2}
    async with running_gateway(tmp_path, strict_config(limits)) as gateway:
        for thread in ("t1", "t2"):
            for _ in range(3):
                await gateway.hook(thread=thread)
                gateway.clock.advance(5)
                await gateway.hook(thread=thread, sender="us", observe=True)
                gateway.clock.advance(5)
        text = (await loopfuse("status", file)).out
        assert "6d 23h if idle" in text
        assert (await shell(next(each for each in commands(text) if "--thread=t1" in each))).status == 0
        assert [stop.thread for stop in gateway.service.guard.status().stopped] == ["t2"]


async def test_it_warns_when_no_command_can_name_one_stop(gateway, file, loopfuse):
    await trip(gateway, conversation="nul\0")
    await trip(gateway, conversation="half\ud800")
    text = (await loopfuse("status", file)).out
    assert text.count("That also lifts 1 other stop(s).") == 2
    assert "--conversation" not in text


async def test_a_long_list_is_cut_for_people_only(gateway, file, loopfuse):
    for number in range(3):
        await trip(gateway, conversation=f"room{number}")
    text = (await loopfuse("status", file, "--most", 2)).out
    assert "Stopped: 2 of 3" in text
    assert len(commands(text)) == 2
    assert len(json.loads((await loopfuse("status", file, "--most", 2, "--json")).out)["stopped"]) == 3


async def test_the_config_can_be_left_out_while_only_one_gateway_runs(gateway, file, loopfuse, tmp_path):
    await trip(gateway)
    assert len(json.loads((await loopfuse("status", "--json")).out)["stopped"]) == 1
    (other := tmp_path / "other").mkdir()
    async with running_gateway(other):
        ran = await loopfuse("release", "--all")
    assert (ran.status, str(file) in ran.err, str(other) in ran.err) == (2, True, True)


async def test_release_lifts_only_what_matches(gateway, file, loopfuse):
    for room in ("-1001", "b", "c"):
        await trip(gateway, conversation=room)
    assert (await loopfuse("release", file)).status == 2
    for options in (["--bot", "nobody"], ["--bot", ""], ["--bot="], ["--bot=--all"]):
        assert (await loopfuse("release", file, *options)).status == 6
    assert (await loopfuse("release", file, "--conversation", "-1001")).out == "Released 1 stop(s).\n"
    assert (await gateway.hook(conversation="-1001"))["allowed"]
    ran = await loopfuse("release", "--config", file, "--all", "--json")
    assert (ran.status, json.loads(ran.out)) == (0, {"ok": True, "released": 2})
    ran = await loopfuse("release", file, "--all", "--json")
    assert (ran.status, json.loads(ran.out)["error"]["code"]) == (6, "nothing_matched")


async def test_a_wrong_secret_and_then_a_lockout(tmp_path, file, loopfuse, monkeypatch):
    limit = {"maxAttempts": 2, "exemptLoopback": False}
    monkeypatch.setenv("SECRET", "right-secret")
    async with running_gateway(tmp_path, strict_config(auth={"token": "${SECRET}", "rateLimit": limit})):
        monkeypatch.setenv("SECRET", "wrong-secret")
        runs = [await loopfuse("status", file, "--json") for _ in range(3)]
        monkeypatch.delenv("SECRET")
        unset = await loopfuse("status", file)
    assert [ran.status for ran in runs] == [4, 4, 5]
    assert "refused the secret" in runs[0].err
    assert "try again in 5m" in runs[2].err
    assert json.loads(runs[2].out)["error"]["retryAfterMs"] == 300_000
    assert "-secret" not in repr(runs)
    assert unset.status == 1
    assert "SECRET is unset" in unset.err


async def test_too_many_releases_are_a_lockout(gateway, file, loopfuse):
    client = await gateway.login()
    for _ in range(30):
        await client.call("guard.release", {"all": True})
    assert (await loopfuse("release", file, "--all")).status == 5


async def test_only_the_gateways_own_keys_must_be_usable(tmp_path, file, loopfuse, monkeypatch):
    monkeypatch.setenv("AGENT", "http://127.0.0.1:1/")
    config = strict_config(channels={"local": {"responder": {"url": "${AGENT}"}}})
    config["gateway"]["auth"] = {"password": "a password"}
    async with running_gateway(tmp_path, config):
        monkeypatch.delenv("AGENT")
        assert (await loopfuse("status", file)).status == 0


async def test_url_reaches_a_gateway_elsewhere_with_a_devices_token(gateway, loopfuse, monkeypatch, tmp_path):
    await trip(gateway)
    monkeypatch.setenv("LOOPFUSE_STATE_DIR", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", DEVICES["viewer"]["token"])
    [command] = commands((await loopfuse("status", "--url", gateway.url.replace("http", "ws"))).out)
    refused = await loopfuse("release", "--url", gateway.url, "--all")
    assert (refused.status, "missing scope: operator.write" in refused.err) == (4, True)
    assert (await shell(command, OPENCLAW_GATEWAY_TOKEN=TOKEN)).status == 0
    assert stopped(gateway) == set()


@pytest.mark.parametrize("url", ["", "127.0.0.1:1", "http://me:hush@127.0.0.1:1", "ws://127.0.0.1:1/?t=hush"])
async def test_a_bad_url_is_refused_and_not_repeated(loopfuse, url):
    ran = await loopfuse("status", "--url", url)
    assert ran.status == 2
    assert "hush" not in ran.err


async def test_without_a_record_only_a_port_in_the_config_is_tried(
    gateway, file, loopfuse, monkeypatch, tmp_path
):
    monkeypatch.setenv("LOOPFUSE_STATE_DIR", str(tmp_path / "another user's"))
    for arguments in ([file], []):
        ran = await loopfuse("status", *arguments)
        assert (ran.status, "--url" in ran.err) == (3, True)
    file.write_text(json.dumps(strict_config(gateway={"port": gateway.server.port})))
    assert (await loopfuse("status", file)).status == 0


@pytest.mark.parametrize("is_recorded", [True, False])
async def test_a_program_that_took_the_port_gets_no_secret(file, loopfuse, free_port, is_recorded):
    file.write_text(json.dumps(strict_config(gateway={"port": free_port})))
    if is_recorded:
        record_address(file, ("127.0.0.1", free_port))  # with a process id that is alive, as if reused
    stranger = Stranger()
    async with http_server(stranger.handle, free_port):
        ran = await loopfuse("status", file)
    assert (ran.status, "another program" in ran.err) == (3, True)
    assert len(stranger.heard) == 1
    assert TOKEN not in stranger.heard[0]


async def test_another_configs_gateway_is_not_mistaken_for_ours(gateway, tmp_path, loopfuse):
    await trip(gateway)
    (other := tmp_path / "other.json5").write_text(json.dumps(strict_config()))
    record_address(other, gateway.service.address)
    assert (await loopfuse("release", other, "--all")).status == 3
    assert stopped(gateway)


async def test_a_relay_at_the_recorded_address_cannot_borrow_the_proof(gateway, file, loopfuse, free_port):
    async def relay(request):
        return web.json_response(await (await gateway.request("GET", request.path_qs)).json())

    async with http_server(relay, free_port):
        record_address(file, ("127.0.0.1", free_port))
        assert "was sent no secret" in (await loopfuse("status", file)).err


async def test_the_generated_token_goes_only_to_its_own_gateway(tmp_path, loopfuse):
    stranger = Stranger()
    async with running_gateway(tmp_path, {}) as gateway, http_server(stranger.handle) as url:
        assert (await loopfuse("status", "--url", gateway.url)).status == 0
        ran = await loopfuse("status", "--url", url)
    assert (ran.status, "OPENCLAW_GATEWAY_TOKEN" in ran.err) == (4, True)
    assert secret_file().read_text().strip() not in "".join(stranger.heard)


async def test_with_no_secret_anywhere(file, loopfuse, free_port):
    ran = await loopfuse("status", "--url", f"http://127.0.0.1:{free_port}")
    assert (ran.status, "OPENCLAW_GATEWAY_TOKEN" in ran.err) == (4, True)
    file.write_text(json.dumps({"gateway": {"port": free_port}}))
    ran = await loopfuse("status", file)
    assert (ran.status, "loopfuse run" in ran.err) == (3, True)


async def test_a_redirect_is_not_followed(loopfuse, monkeypatch):
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", TOKEN)
    stranger = Stranger()

    async def redirect(request):
        return web.Response(status=307, headers={"Location": elsewhere})

    async with http_server(stranger.handle) as elsewhere, http_server(redirect) as url:
        assert "redirects" in (await loopfuse("status", "--url", url)).err
    assert stranger.heard == []


async def test_a_port_that_never_answers(loopfuse, monkeypatch):
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", TOKEN)
    monkeypatch.setattr("loopfuse.cli.remote.CONNECT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as server:
        ran = await loopfuse("status", "--url", f"http://127.0.0.1:{server.getsockname()[1]}")
    assert (ran.status, "no answer" in ran.err) == (3, True)
