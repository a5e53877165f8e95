import os
import re
import subprocess
import sys


def loopfuse(*arguments, encoding="utf-8"):
    done = subprocess.run(
        [sys.executable, "-m", "loopfuse", *arguments],
        capture_output=True,
        check=True,
        encoding=encoding,
        env=os.environ | {"PYTHONIOENCODING": encoding, "COLUMNS": "200"},
    )
    assert done.stderr == ""
    return done.stdout


def test_the_demo_stops_the_loop_and_then_answers_a_person():
    output = loopfuse("demo", "--fast")
    before, after, last = output.split("FUSE BLOWN")
    assert "until a person speaks" in last
    assert re.findall(r"(\d)/5|(stopped)", before) == [*((n, "") for n in "1122334455"), ("", "stopped")]
    assert re.search(r"helpdesk +@maya", after)
    assert max(map(len, output.splitlines())) <= 80


def test_the_demo_plays_on_a_terminal_that_has_only_ascii():
    assert "Loop stopped" in loopfuse("demo", "--fast", encoding="ascii")


def test_channels_lists_each_plugin_with_its_package():
    assert re.search(r"^local +loopfuse \S+ +ready$", loopfuse("channels"), re.MULTILINE)


def test_help_names_every_command():
    assert {"channels", "config", "demo", "run"} <= set(loopfuse("--help").split())


def test_the_config_commands_are_mounted():
    assert {"check", "explain", "schema"} <= set(loopfuse("config", "--help").split())


def test_explain_prints_any_id_on_a_terminal_that_has_only_ascii(tmp_path):
    (file := tmp_path / "bots.json5").write_text('{ channels: { local: { bots: ["zoë"] } } }', "utf-8")
    assert r'["zo\xeb"]' in loopfuse("config", "explain", file, "--channel", "local", encoding="ascii")
