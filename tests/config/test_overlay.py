import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopfuse.cli import app
from loopfuse.core.config.document import mapping_document
from loopfuse.core.config.overlay import Layers
from loopfuse.core.config.overlay_file import overlay_text, parse_overlay
from loopfuse.core.config.patches import canonical

FILE = Path("overlay.json")

keys = st.sampled_from("ab")
leaves = st.sampled_from([0, 1, True, "", 1.5, [], [{"a": None}]])
trees = st.dictionaries(keys, st.recursive(leaves, lambda inner: st.dictionaries(keys, inner), max_leaves=6))


def load(file, overlay=None):
    return Layers(mapping_document(file), FILE, overlay and parse_overlay(overlay_text(overlay), FILE))


def written(file, wanted):
    return load(file).overlay_for(wanted)


def at(tree, path):
    for key in path:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return canonical(tree)


def paths(tree, above=()):
    for key, value in tree.items():
        yield (*above, key)
        if isinstance(value, dict):
            yield from paths(value, (*above, key))


@given(trees, trees)
def test_the_overlay_turns_any_config_into_any_other(file, wanted):
    layers = load(file, written(file, wanted))
    assert canonical(layers.document.root) == canonical(wanted)
    assert canonical(layers.base.root) == canonical(file)
    assert (layers.document.warnings, layers.settled()) == ((), layers.overlay)
    assert layers.overlay_for(file).entries == ()


@settings(max_examples=300)
@given(trees, trees, trees)
def test_the_later_edit_wins_and_nothing_is_lost_unsaid(file, wanted, later):
    overlay = written(file, wanted)
    layers = load(later, overlay)
    result = layers.document.root
    for path in {*paths(file), *paths(later)}:
        if at(file, path) != at(later, path) and not at(later, path).startswith("{"):
            assert at(result, path) == at(later, path)
    for entry in overlay.entries:
        is_reported = any(f": {'.'.join(entry.path)}: " in line for line in layers.document.warnings)
        assert (at(result, entry.path) == canonical(entry.value)) or is_reported

    settled = load(later, layers.settled())
    assert canonical(settled.document.root) == canonical(result)
    assert (settled.document.warnings, settled.settled()) == ((), settled.overlay)
    assert settled.earlier_notices() == list(layers.document.warnings)
    back = load(file, settled.overlay)
    assert {entry.path for entry in back.in_force} <= {entry.path for entry in layers.in_force}


@given(trees, trees, st.data())
def test_a_key_added_elsewhere_leaves_every_change_in_force(file, wanted, data):
    overlay = written(file, wanted)
    later = json.loads(json.dumps(file))
    node, path = later, ()
    # Down through objects that both have, or that the operator now writes too.
    for key in data.draw(st.lists(keys, max_size=3)):
        path = (*path, key)
        if at(wanted, path)[:2] != '{"' or not isinstance(node.setdefault(key, {}), dict):
            break
        node = node[key]
    node["other"] = 1
    layers = load(later, overlay)
    assert [entry.path for entry in layers.in_force] == [entry.path for entry in overlay.entries]


def test_digests_hold_no_secret_and_equal_secrets_do_not_show():
    file, wanted = {"a": "hunter2", "b": "hunter2"}, {"a": 1, "b": 1}
    overlays = [written(file, wanted) for _ in range(2)]
    assert len({entry.replaced for overlay in overlays for entry in overlay.entries}) == 4
    assert "hunter2" not in overlay_text(overlays[0])


def entry(**fields):
    return {
        "version": 1,
        "salt": "0" * 32,
        "entries": [{"path": ["hooks", "token"], "value": "SECRET"} | fields],
    }


@pytest.fixture
def check(tmp_path, capsys):
    def run(overlay):
        (tmp_path / "main").write_text("{}")
        (tmp_path / "main.overlay.json").write_text(json.dumps(overlay))
        status = app(["config", "check", str(tmp_path / "main")], result_action="return_value")
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("overlay", "cause"),
    [
        (entry() | {"version": 2, "entries": "new"}, "is not in overlay format version 1; use the loopfuse"),
        (entry() | {"version": True}, "is not in overlay format version 1"),
        ({"hooks": {"token": "SECRET"}}, "is not in overlay format version 1"),
        ({"version": 1, "entries": []}, "salt: is missing"),
        (entry() | {"entries": ["SECRET"]}, "entries[0]: must be an object"),
        (entry(path=[]), "entries[0].path: must be a list of keys"),
        (entry(path="hooks.token"), "entries[0].path: must be a list of keys"),
        (entry(value=float("nan")), "entries: holds NaN"),
        (entry(ignore=True), "entries[0].ignore: "),
    ],
)
def test_an_overlay_that_cannot_be_read_is_refused_with_the_cause(check, tmp_path, overlay, cause):
    status, out, err = check(overlay)
    assert (status, out) == (1, "")
    assert err.startswith(f"error: {tmp_path / 'main.overlay.json'}: {cause}")
    assert "SECRET" not in err


def test_an_overlay_may_be_emptied_by_hand(check):
    assert check({})[0] == 0


def test_its_keys_are_listed_even_when_they_break_the_config(check):
    status, out, err = check(entry(path=["gateway", "port"]))
    assert (status, out.splitlines()[1:]) == (1, ["  sets gateway.port"])
    assert "main.overlay.json: gateway.port: must be" in err
