import json
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

RESPONDERS = """
import asyncio, logging, warnings
from loopfuse import Reply

def echo(facts):
    return f"heard {facts.text}"

def volley(facts):
    return Reply("your turn", ("bob" if facts.account == "ada" else "ada",))

async def slow(facts):
    logging.getLogger(__name__).info("thinking")
    await asyncio.sleep(600 if "forever" in facts.text else 0.3)
    return "done"

def leaky(facts):
    try:
        raise ValueError(facts.text)
    except ValueError:
        for _ in range(3):
            logging.getLogger("library.http").exception("GET /?access_token=%s", "hunter2")
        logging.getLogger(__name__).exception("my own words")
        logging.getLogger(__name__).info("bad format %d", facts.text)
    warnings.warn(facts.text)
    return "done"

def forger(facts):
    return "\\x1b[2Jhi\\ryou: forged"
"""


@pytest.fixture
def run(tmp_path):
    def run(responder, *options, local=None, **channels):
        (tmp_path / "answers.py").write_text(RESPONDERS)
        defaults = {"responder": {"callable": f"answers:{responder}"}, "accounts": {"ada": {}, "bob": {}}}
        path = tmp_path / "config.json5"
        path.write_text(json.dumps({"channels": {"local": defaults | (local or {})} | channels}))
        command = [sys.executable, "-m", "loopfuse", "run", path, "--port", "0", *options]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = cleanup.enter_context(subprocess.Popen(command, encoding="utf-8", **pipes))
        cleanup.callback(process.kill)
        return process

    with ExitStack() as cleanup:
        yield run


def say(process, line):
    print(line, file=process.stdin, flush=True)


def log_until(process, wanted):
    log = ""
    while wanted not in log:
        line = process.stderr.readline()
        assert line, f"the process ended without logging {wanted!r}:\n{log}"
        log += line
    return log


def stop(process, number=signal.SIGTERM):
    """Its remaining output and log. Standard input stays open, as a terminal's would."""
    process.send_signal(number)
    assert process.wait() == 0
    return process.stdout.read(), process.stderr.read()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly_after_the_reply_in_flight(run, number):
    process = run("slow")
    say(process, "@ada hello")
    assert "local/bob connected as 'bob'" in log_until(process, "thinking")
    output, log = stop(process, number)
    assert output == "ada: done\n"
    assert log.endswith("stopped\n")
    assert "Traceback" not in log


def test_a_second_signal_stops_it_at_once_and_names_what_was_dropped(run):
    process = run("slow")
    say(process, "@ada think forever")
    log_until(process, "thinking")
    process.send_signal(signal.SIGINT)
    log_until(process, "Ctrl-C again")
    assert "dropped a person's message" in stop(process, signal.SIGINT)[1]


def test_two_accounts_stop_at_their_budget(run):
    process = run("volley", local={"allowBots": True, "botLoopProtection": {"maxEventsPerWindow": 2}})
    say(process, "@ada go")
    log_until(process, "stopped 'ada' and 'bob'")
    assert stop(process)[0].count("your turn") == 5


def test_piped_lines_are_read_as_typed_and_a_huge_one_is_refused(run):
    process = run("echo")
    process.stdin.write(f"\ufeff@Ada café\r\n\n@ada {'x' * 70_000}\n@adam no\n@bob, last")
    process.stdin.close()
    answers = {process.stdout.readline(), process.stdout.readline()}
    assert answers == {"ada: heard @Ada café\n", "bob: heard @bob, last\n"}
    output, log = stop(process)
    assert output == ""
    assert "was not posted" in log


def test_a_bots_text_cannot_drive_the_terminal(run):
    process = run("forger")
    say(process, "@ada hi")
    assert [process.stdout.readline() for _ in range(2)] == ["ada: \\x1b[2Jhi\n", "    you: forged\n"]


def leaky_log(run, *options):
    process = run("leaky", *options)
    say(process, "@ada confidential")
    assert process.stdout.readline() == "ada: done\n"
    return stop(process)[1]


def test_the_log_holds_no_token_and_no_message_text(run):
    log = leaky_log(run)
    assert "hunter2" not in log
    assert "confidential" not in log
    assert log.count("library.http logged at") == 1
    assert "my own words (ValueError at" in log


def test_library_logs_are_shown_on_request(run):
    assert leaky_log(run, "--library-logs").count("access_token=hunter2") == 3


def test_a_channel_with_no_plugin_is_reported_and_the_others_run(run):
    process = run("echo", pigeon={"token": "x"})
    log = log_until(process, "local/bob connected")
    assert len([line for line in log.splitlines() if "pigeon" in line and "no plugin" in line]) == 1


@pytest.mark.parametrize(
    ("responder", "local", "cause"),
    [
        ("absent", {}, "answers:absent"),
        ("echo", {"botLoopProtection": {"windowSeconds": 0}}, "windowSeconds"),
    ],
)
def test_a_mistake_is_explained_before_anything_connects(run, responder, local, cause):
    process = run(responder, local=local)
    log = process.communicate()[1]
    assert process.returncode == 1
    assert cause in log
    assert "Traceback" not in log
    assert "connected" not in log


def test_it_exits_with_an_error_once_every_account_has_failed(run):
    token = {"source": "env", "provider": "default", "id": "LOOPFUSE_TEST_UNSET"}
    matrix = {"homeserver": "http://127.0.0.1:0", "accessToken": token}
    process = run("echo", local={"enabled": False}, matrix=matrix)
    log = process.communicate()[1]
    assert process.returncode == 1
    assert "matrix/default stopped" in log
    assert "no account is left running" in log
