"""The options, the config and what the terminal gets."""

import json
import os
import pty
import socket
import subprocess
import sys

import pytest

from benchmarks.arena import scenarios
from benchmarks.exports import WRITERS, number, write_discord, write_element, write_facts, write_slack
from loopfuse import sdk
from loopfuse.channels.local import LocalChannel
from loopfuse.sdk.discovery import Plugins
from tests.support import histories
from tests.support.histories import START, record, said, thanks, write_json

POSTS = said(thanks())
OFF = {"botLoopProtection": {"enabled": False}}


def test_the_report_tells_the_loop_and_the_caveat_but_no_text(replay, tmp_path):
    done = replay(write_slack(POSTS, tmp_path), text=True)
    for part in (
        "Slack export: 40 messages in 1 conversation with 2 bots",
        "1 loop: the guard would have saved 33 messages.",
        "Loop 1 in #lobby (C1)",
        f"ping (U{number('ping'):X})",
        "2027-01-15 08:00:00 UTC, for 6m 30s",
        "stale_turns (maxStaleTurns), after 1m",
        "33 of 40 messages",
        "|" + "█" * 40 + "|",
        "History cannot show how a bot would have reacted to silence",
    ):
        assert part in done.out
    assert "all set" not in done.out
    assert done.err == ""


@pytest.mark.parametrize(
    ("scenario", "part"),
    [
        (scenarios.steady_feed, "Feeds, which are no loops"),
        (scenarios.long_review, "46 of 50"),
        (scenarios.new_thread_per_hop, "It could be a feed"),
    ],
)
def test_the_report_tells_feeds_doubts_and_near_misses(replay, tmp_path, scenario, part):
    assert part in replay(write_facts(record(scenario), tmp_path), text=True).out


def test_doubtful_loops_are_counted_apart_with_no_advice_to_exempt(replay, tmp_path):
    lopsided = [(90_000 + 35 * (n // 2) + n % 2 * 5, "ab"[n % 2], "Thanks, all set.") for n in range(100)]
    out = replay(write_facts(said(thanks(), lopsided), tmp_path), text=True).out
    assert (
        "1 loop: the guard would have saved 33 messages. 1 doubtful loop: the guard would have saved 93"
        in out
    )
    assert "exempt" not in out


@pytest.mark.parametrize(("later_gap", "is_flat"), [(10, True), (5, False)])
def test_the_timeline_is_flat_only_for_an_even_loop(replay, tmp_path, later_gap, is_flat):
    export = write_facts(said(thanks(50), thanks(50, start=500, gap=later_gap)), tmp_path)
    assert ("█" * 40 in replay(export, text=True).out) == is_flat


def test_names_and_ids_cannot_steer_the_terminal(replay, tmp_path):
    name = "\x1b]0;owned\x07[red]\u202e\nLoop 9"
    (folder := tmp_path / "\x1b[2J").mkdir()
    (folder / "broken.json").write_text("{")
    write_discord(said(thanks(bots=(name, "pong"))), folder)
    write_facts(said(thanks(bots=(name, "pong"), thread=name)), folder)
    done = replay(folder, text=True)
    assert r"\x1b]0;owned\x07[red]\u202e\nLoop 9" in done.out
    assert r"\x1b[2J/broken.json" in done.err
    assert (done.out + done.err + replay(folder, "--as", "nobody").err).replace("\n", "").isprintable()


def test_as_takes_a_name_and_lists_the_bots_for_a_wrong_one(replay, tmp_path):
    export = write_slack(POSTS, tmp_path)
    assert replay(export, "--as", "Ping").report["suppressed"] == 17
    done = replay(export, "--as", "pang")
    assert (done.code, "pong (U" in done.err) == (1, True)


@pytest.mark.parametrize(
    ("form", "channels"),
    [
        ("slack", {"slack": {"channels": {"C1": OFF}}}),
        ("slack", {"slack": {"channels": {"#lobby": OFF}}}),
        ("slack", {"slack": {"accounts": {"responder": OFF}}}),
        ("discord", {"discord": {"guilds": {"1": OFF}}}),
        ("discord", {"discord": {"guilds": {"workshop": {"channels": {"lobby": OFF}}}}}),
        ("element", {"matrix": {"groups": {"!lobby:example.org": OFF}}}),
        ("element", {"matrix": {"people": ["@ping:example.org"]}}),
    ],
)
def test_each_level_of_the_config_applies(replay, tmp_path, form, channels):
    config = write_json(tmp_path / "bots.json5", {"channels": channels})
    assert replay(WRITERS[form](POSTS, tmp_path), "--config", config).report["suppressed"] == 0


def test_a_room_name_that_the_export_lacks_is_reported(replay, tmp_path):
    config = write_json(tmp_path / "bots.json5", {"channels": {"slack": {"channels": {"#hall": OFF}}}})
    assert "names '#hall'" in replay(write_slack(POSTS, tmp_path), "--config", config).err


def test_account_picks_the_settings_where_the_export_cannot(replay, tmp_path):
    config = write_json(tmp_path / "bots.json5", {"channels": {"slack": {"accounts": {"a": OFF, "b": {}}}}})
    arguments = write_slack(POSTS, tmp_path), "--config", config
    assert "give --as and --account" in replay(*arguments).err
    assert [replay(*arguments, "--account", name).report["suppressed"] for name in "ab"] == [0, 34]
    assert "has no account 'c', only 'a', 'b'" in replay(*arguments, "--account", "c").err


def test_matrix_accounts_are_known_bots_with_their_own_settings(replay, tmp_path):
    file = write_element(POSTS, tmp_path)
    file.write_text(file.read_text("utf-8").replace("m.notice", "m.text"), "utf-8")
    accounts = {"a": {"userId": "@ping:example.org"}, "b": {"userId": "@pong:example.org", **OFF}}
    config = write_json(tmp_path / "bots.json5", {"channels": {"matrix": {"accounts": accounts}}})
    done = replay(file, "--config", config)
    assert done.report["suppressed"] == 17
    [warning] = done.report["warnings"]
    assert "switches every loop rule off" in warning


@pytest.mark.parametrize("secret", ["${UNSET_SECRET}", "secret"])
def test_nothing_in_the_config_is_reached_and_admission_does_not_apply(replay, tmp_path, secret):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        responder = {"url": f"http://{address}/", "headers": {"Authorization": secret}}
        config = {
            "store": {"url": f"redis://:{secret}@{address}"},
            "gateway": {"auth": {"token": secret}, "alertUrl": f"http://{address}/"},
            "channels": {"slack": {"botToken": secret, "responder": responder, "groupPolicy": "disabled"}},
        }
        done = replay(write_slack(POSTS, tmp_path), "--config", write_json(tmp_path / "bots.json5", config))
        assert done.report["suppressed"] == 34
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_mistake_in_the_config_is_named(replay, tmp_path):
    config = {"channels": {"defaults": {"botLoopProtection": {"maxBotTurn": 5}}}}
    done = replay(write_facts(POSTS, tmp_path), "--config", write_json(tmp_path / "bots.json5", config))
    assert (done.code, "maxBotTurns" in done.err) == (1, True)


def test_a_plugin_brings_its_own_reader(replay, tmp_path, monkeypatch):
    class PigeonExport(sdk.ExportReader):
        title = "Pigeon log"

        def read(self, file):
            if file.member("loft") is None:
                return False
            file.each(self.take, "posts")
            return True

        def take(self, post):
            sender = sdk.required(post, "from", str)
            facts = sdk.Facts(
                self.export.channel, "", "loft", sender, "", True, text=post["text"], timestamp=post["at"]
            )
            self.export.add(facts)

    class PigeonChannel(LocalChannel):
        export_reader = PigeonExport

    monkeypatch.setattr("loopfuse.cli.replay.reading.installed", Plugins({"pigeon": PigeonChannel()}))
    posts = [{"from": sender, "text": text, "at": START + at} for at, sender, text, _ in thanks()]
    report = replay(write_json(tmp_path / "log.json", {"loft": "north", "posts": [*posts, {}]})).report
    assert (report["formats"], report["loops"][0]["channel"], report["suppressed"]) == (
        ["Pigeon log"],
        "pigeon",
        34,
    )
    assert report["broken"][0]["problem"] == "from is missing"


def test_every_format_replays_with_no_platform_library_and_an_ascii_terminal(tmp_path):
    for write in WRITERS.values():
        write(POSTS, tmp_path)
    blocked = [
        "aiohttp",
        "discord",
        "google",
        "googleapiclient",
        "nio",
        "redis",
        "slack_bolt",
        "slack_sdk",
        "telegram",
    ]
    code = f"import sys; sys.modules.update(dict.fromkeys({blocked})); from loopfuse.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "replay", tmp_path],
        capture_output=True,
        check=False,
        text=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("|" + "@" * 40 + "|") == 4


def test_the_progress_bar_goes_to_a_terminal_and_leaves_the_json_clean(tmp_path):
    screen, terminal = pty.openpty()
    done = subprocess.run(
        [sys.executable, "-m", "loopfuse", "replay", write_facts(POSTS, tmp_path), "--json"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        check=True,
        env=os.environ | {"TERM": "xterm"},
    )
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert json.loads(done.stdout)["suppressed"] == 34
    assert all(word in shown for word in ("Reading", "Replaying", "100%"))


def test_trips_are_left_out_of_the_log_only_while_it_runs(replay, tmp_path, caplog):
    export = write_facts(POSTS, tmp_path)
    replay(export)
    assert caplog.records == []
    histories.report(export)
    assert {record.trip.reason for record in caplog.records} == {"stale_turns"}
