import json
from datetime import datetime

import aiohttp
import pytest

from loopfuse.gateway.state_files import find_address
from tests.monitoring.support import strict_config
from tests.support.gateway import FACTS, HOOK_TOKEN
from tests.support.running import loopfuse_run

LEAKY_BOT = """
import logging

def answer(facts):
    logging.getLogger("some.library").warning("got %s", facts.text)
    try:
        raise ValueError(facts.text)
    except ValueError:
        logging.getLogger(__name__).exception("two\\nlines", extra={"trip": facts.text, "said": facts.text})
        raise
"""


@pytest.mark.parametrize("options", [(), ("--library-logs",)])
async def test_each_line_is_an_object_and_as_private_as_the_plain_log(tmp_path, options):
    (tmp_path / "leaky.py").write_text(LEAKY_BOT)
    chat = {"groupPolicy": "open", "allowBots": True, "responder": {"callable": "leaky:answer"}}
    facts = FACTS | {"conversation": "a\n\x1b\u2028é", "text": "private words", "mentioned": True}
    with loopfuse_run(tmp_path, strict_config(channels={"chat": chat}), "--json-logs", *options) as run:
        run.wait_for("only the gateway is up")
        url = "http://{}:{}/hooks/message".format(*find_address(tmp_path / "loopfuse.json5"))
        async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {HOOK_TOKEN}"}) as http:
            assert [(await http.post(url, json=facts)).status for _ in range(2)] == [502, 200]
        assert run.stop() == 0
    entries = [json.loads(line) for line in run.log.splitlines()]
    assert all(datetime.fromisoformat(entry["time"]).tzinfo for entry in entries)
    assert any(e["message"].startswith("two\nlines") for e in entries if e["logger"] == "leaky")
    [trip] = [entry for entry in entries if entry.get("event") == "trip"]
    expected = {
        "conversation": facts["conversation"],
        "sender": "A",
        "reason": "pair_window",
        "retry_after": 60,
    }
    assert trip.items() >= expected.items()
    assert ("private words" in run.log) == any("traceback" in entry for entry in entries) == bool(options)
    assert HOOK_TOKEN not in run.log


def test_a_refused_config_is_one_object(tmp_path):
    with loopfuse_run(tmp_path, {"gateway": {"port": "x", "bind": 1}}, "--json-logs") as run:
        assert run.process.wait(30) == 1
    entry = json.loads(run.log)
    assert (entry["level"], entry["message"].count("\n")) == ("ERROR", 1)
