import json
import os
import re
import subprocess
import sys
from pathlib import Path

import json5
import jsonschema
import pytest

from loopfuse import Dispatcher, load_config
from loopfuse.cli import app
from tests.config.support import budget

ROOT = Path(__file__).parents[2]
SAMPLES = sorted((ROOT / "sample_configs").rglob("*.json5"))


@pytest.fixture
def loopfuse(capsys):
    def run(*arguments):
        status = app(["config", *map(str, arguments)], result_action="return_value")
        return status or 0, *capsys.readouterr()

    return run


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_every_sample_is_valid_and_its_responders_load(loopfuse, monkeypatch, sample):
    for name in re.findall(r"[A-Z]+_\w*(?:TOKEN|PASSWORD|SECRET)", _text_with_neighbours(sample)):
        prefix = "xapp-" if "APP" in name else "xoxb-"  # Slack's are checked for their kind
        monkeypatch.setenv(name, f"{prefix}value-of-{name}")
    monkeypatch.setattr(sys, "path", list(sys.path))
    status, out, err = loopfuse("check", sample)
    assert (status, out.splitlines()[-1]) == (0, f"{sample} is valid"), err
    assert load_config(sample).warnings == load_config(sample).unmatched == ()
    Dispatcher(sample).load_responders()
    jsonschema.validate(json5.loads(sample.read_text()), json.loads(loopfuse("schema")[1]))


def _text_with_neighbours(sample):
    return sample.read_text() + "".join(file.read_text() for file in sample.parent.glob("*.json"))


def test_explain_gives_each_value_with_its_level(loopfuse):
    place = ["--channel", "matrix", "--account", "triage", "--conversation", "!incidents:example.org"]
    status, out, _ = loopfuse("explain", ROOT / "sample_configs/layered_limits.json5", *place)
    rows = {key: rest for key, *rest in map(str.split, out.splitlines())}
    assert status == 0
    assert rows["botLoopProtection.maxEventsPerWindow"][:3] == ["4", "room", "layered_limits.json5:"]
    assert rows["botLoopProtection.windowSeconds"][3].startswith('channels.matrix.groups."*".')
    assert rows["botLoopProtection.cooldownSeconds"][:2] == ["300", "account"]
    assert rows["allowBots"] == ["false", "built-in"]


def test_explain_tells_an_included_file_from_the_one_that_includes_it(loopfuse):
    _, out, _ = loopfuse("explain", ROOT / "sample_configs/openclaw/loopfuse.json5", "--channel", "matrix")
    assert re.search(r"maxEventsPerWindow +12 +channel +openclaw\.json:", out)
    assert re.search(r"maxBotTurns +30 +defaults +loopfuse\.json5:", out)


def test_explain_takes_a_negative_id_and_warns_of_an_unknown_account(loopfuse, tmp_path):
    (tmp_path / "c").write_text(json.dumps({"channels": {"local": {"groups": {"-100": budget(2)}}}}))
    place = ["--channel", "local", "--account", "x", "--conversation", "-100"]
    _, out, err = loopfuse("explain", tmp_path / "c", *place)
    assert re.search(r"maxEventsPerWindow +2 +room", out)
    assert "has no account 'x'; it has 'default'" in err


def test_check_names_the_channels_that_would_not_run(loopfuse, tmp_path):
    (tmp_path / "c").write_text("{ channels: { feishu: {}, matrix: { homeserver: 'https://h' } } }")
    status, _, err = loopfuse("check", tmp_path / "c")
    assert status == 0
    assert "'feishu' would not run: it has no plugin" in err
    assert "'matrix' has no account to run; set accessToken or password" in err


def test_the_schema_refuses_what_loading_refuses(loopfuse):
    validator = jsonschema.Draft202012Validator(json.loads(loopfuse("schema")[1]))
    for protection in ({"maxEvents": 3}, {"windowSeconds": 0}, {"maxBotTurns": 0}, {"maxEventsPerWindow": 0}):
        assert not validator.is_valid({"channels": {"matrix": {"botLoopProtection": protection}}})


def test_the_installed_command_fails_on_an_unset_secret():
    environment = {name: value for name, value in os.environ.items() if name != "PLANNER_TOKEN"}
    command = [sys.executable, "-m", "loopfuse", "config", "check", "sample_configs/matrix.json5"]
    done = subprocess.run(
        command,
        cwd=ROOT,
        env={**environment, "REVIEWER_PASSWORD": "pw"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stdout) == (1, "account matrix/reviewer: ok\n")
    assert "accounts.planner.accessToken: the environment variable PLANNER_TOKEN is unset" in done.stderr


@pytest.mark.parametrize("name", ["matrix", "mine"])
def test_explain_warns_of_an_unknown_account_where_none_could_run(loopfuse, tmp_path, name):
    (tmp_path / "c").write_text(json.dumps({"channels": {name: budget(2)}}))
    assert "has no account 'x'" in loopfuse("explain", tmp_path / "c", "--channel", name, "--account", "x")[2]
    assert loopfuse("explain", tmp_path / "c", "--channel", name)[2] == ""


def test_check_prints_unmatched_names_and_loading_does_not_log_them(loopfuse, tmp_path, caplog):
    (tmp_path / "c").write_text("{ channels: { matrix: { groups: { '#ops:x': {} } } } }")
    assert loopfuse("check", tmp_path / "c")[2].count('"#ops:x": is a name') == 1
    Dispatcher(tmp_path / "c")
    assert "is a name" not in caplog.text


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_leaves_early_causes_no_traceback(tmp_path, unbuffered):
    (tmp_path / "c").write_text("{ channels: { local: {} } }")
    command = [sys.executable, "-m", "loopfuse", "config", "explain", tmp_path / "c", "--channel", "local"]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, env=environment, check=False)
    assert (done.returncode, done.stderr) == (141, b"")
