import pytest

from loopfuse import ConfigError
from loopfuse.core.config import read_config
from tests.config.support import facts, shapes

TEXT = '// café\n{ channels: { local: { botLoopProtection: { maxEventsPerWindow: 4 }, bots: ["é"], }, }, }\n'


@pytest.fixture
def read(tmp_path):
    def read(main, **others):
        for name, text in {"main": main, **others}.items():
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_config(tmp_path / "main", shapes, {})

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(read, encoding, newline):
    limits = read(TEXT.replace("\n", newline).encode(encoding)).limits(facts("local"))
    assert (limits.max_events_per_window, limits.bots) == (4, {"é"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "is empty"),
        ("[]", "must be an object"),
        ("{ a: 1\n  b: 2 }", "line 2, column 3 is not valid JSON5: look for a missing comma"),
        ("{ guilds: { 111: {} } }", "put the key in quotes"),
        ("{ groups: { !a:b: {} } }", "put the key in quotes"),
        ("{ accounts: { my-bot: {} } }", "put the key in quotes"),
        ("{ “a”: 1 }", "curly quotes"),
        ("{ a: “b” }", "curly quotes"),
        ("# note\n{}", "start a comment with //"),
        ("```json\n{}\n```", "outside the outer braces"),
        ("channels: {}", "outside the outer braces"),
        ("{ a: {", "ends too early"),
        (TEXT.encode("cp1252"), "save it as UTF-8"),
        ("{ channels: { local: {}, local: {} } }", "channels.local: is given twice"),
        ('{"channels": {"local": {"bots": [], "bots": []}}}', "channels.local.bots: is given twice"),
        pytest.param("[" * 100_000, "nested more than 32", id="deep"),
        pytest.param('{"a":' * 40 + "1" + "}" * 40, "nested more than 32", id="deep-json"),
        pytest.param(" " * 3_000_000, "larger than 2 MB", id="large"),
        ("{ a: [,] }", "not valid JSON5"),
        ("{ a: 1 } /* open", "ends too early"),
        ("{ $include: 'main' }", "includes itself"),
        ("{ $include: 'absent' }", "absent: cannot be read"),
        ("{ $include: '../main' }", "is outside"),
        ("{ $include: 5 }", "must be a path"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(read, tmp_path, text, expected):
    with pytest.raises(ConfigError) as caught:
        read(text)
    assert str(caught.value).startswith(f"{tmp_path / 'main'}: ")
    assert expected in str(caught.value)


def test_a_folder_is_not_a_config(tmp_path):
    with pytest.raises(ConfigError, match="cannot be read"):
        read_config(tmp_path, shapes, {})


def test_notes_may_stand_anywhere_and_repeat(read):
    config = read('{"//": "a", "//": "b", "channels": {"_note": "c", "local": {"groups": {"_note": "d"}}}}')
    assert (config.channels(), config.warnings) == (("local",), ())


def test_includes_merge_in_order_and_each_value_knows_its_file(read, tmp_path):
    config = read(
        "{ $include: ['a', 'b'], channels: { local: { botLoopProtection: { windowSeconds: 3 } } } }",
        a="{ channels: { local: { botLoopProtection: { $include: 'limits' }, bots: ['a'] } } }",
        b="{ channels: { local: { botLoopProtection: { cooldownSeconds: 2 }, bots: { $include: 'ids' } } } }",
        limits="{ maxEventsPerWindow: 1, windowSeconds: 1, cooldownSeconds: 1 }",
        ids="['b']",
    )
    found = {
        item.key: (item.value, item.file.name) for item in config.explain("local", "x", "y") if item.file
    }
    assert found == {
        "botLoopProtection.maxEventsPerWindow": (1, "limits"),
        "botLoopProtection.windowSeconds": (3, "main"),
        "botLoopProtection.cooldownSeconds": (2, "b"),
        "bots": (["b"], "b"),
    }
    assert config.path == tmp_path / "main"
    assert {file.name for file in config.files} == {"main", "a", "b", "limits", "ids"}


def test_a_mistake_in_an_included_file_names_that_file(read, tmp_path):
    with pytest.raises(ConfigError) as caught:
        read("{ channels: { $include: 'part' } }", part="{ local: { allowBots: 3 } }")
    assert str(caught.value).startswith(f"{tmp_path / 'part'}: channels.local.allowBots: must be")


def test_paths_are_relative_to_the_file_that_holds_them(read, tmp_path):
    (tmp_path / "sub").mkdir()
    files = {"sub/a": "{ $include: 'b' }", "sub/b": "{ local: { responder: { callable: 'm:f' } } }"}
    [responder] = read("{ channels: { $include: 'sub/a' } }", **files).responders()
    assert responder.folder == str(tmp_path / "sub")


@pytest.mark.parametrize(("depth", "width", "expected"), [(12, 1, "10 files deep"), (9, 9, "256 includes")])
def test_includes_are_bounded(read, depth, width, expected):
    files = {f"f{n}": f"{{ $include: {[f'f{n + 1}'] * width} }}" for n in range(depth)} | {f"f{depth}": "{}"}
    with pytest.raises(ConfigError, match=expected):
        read("{ $include: 'f0' }", **files)
