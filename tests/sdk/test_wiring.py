import json

import pytest

from loopfuse import Dispatcher, Facts, Guard, load_config

ROOM = "!ops:example.org"
CONFIG = {"channels": {"matrix": {"groups": {ROOM: {"botLoopProtection": {"maxEventsPerWindow": 2}}}}}}


def budget(guard):
    facts = Facts("matrix", "default", ROOM, "@a:example.org", "@b:example.org", True)
    return sum(guard.check(facts).allowed for _ in range(30))


@pytest.mark.parametrize("given", [lambda path: CONFIG, lambda path: path, str, load_config])
def test_every_form_of_config_reaches_the_rooms_of_a_discovered_channel(tmp_path, given):
    path = tmp_path / "config.json5"
    path.write_text(json.dumps(CONFIG))
    assert budget(Guard(given(path))) == 2
    assert budget(Dispatcher(given(path)).guard) == 2


def test_no_config_gives_the_built_in_limits():
    assert budget(Guard()) == budget(Dispatcher().guard) == 20


def test_a_dispatcher_given_only_a_guard_shares_its_config():
    guard = Guard(CONFIG)
    dispatcher = Dispatcher(guard=guard)
    assert dispatcher.guard is guard
    assert dispatcher.config is guard.config


def test_anything_else_is_refused():
    with pytest.raises(TypeError, match="not list"):
        Guard([])
