import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopfuse import Guard
from loopfuse.core.config import Config, read_config
from loopfuse.core.policy import Limits, Policy
from tests.config.support import budget, channel, facts, load, shapes

SAMPLE = """
{
  channels: {
    defaults: { botLoopProtection: { maxEventsPerWindow: 20 } },
    discord: {
      botLoopProtection: { maxEventsPerWindow: 8 },
      guilds: { "111": { channels: { "222": { botLoopProtection: { maxEventsPerWindow: 3 } } } } },
      accounts: {
        relay: { allowBots: "mentions", botLoopProtection: { maxEventsPerWindow: 5, cooldownSeconds: 90 } },
      },
    },
    slack: { allowBots: "mentions", botLoopProtection: { maxEventsPerWindow: 8 } },
    matrix: {
      allowBots: "mentions",
      groups: { "!ops:example.org": { botLoopProtection: { maxEventsPerWindow: 5 } } },
    },
    googlechat: {
      allowBots: true,
      groups: { "spaces/OPS": { botLoopProtection: { maxEventsPerWindow: 5 } } },
    },
  },
}
"""


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        (facts("discord"), (8, 60, 60)),
        (facts("discord", "333", "relay", parent="111"), (5, 60, 90)),
        (facts("discord", "222", "relay", parent="111"), (3, 60, 90)),
        (facts("discord", "222", "relay"), (3, 60, 90)),
        (facts("discord", "222", "relay", thread="999"), (3, 60, 90)),
        (facts("discord", "222", "relay", parent="112"), (5, 60, 90)),
        (facts("slack"), (8, 60, 60)),
        (facts("matrix"), (20, 60, 60)),
        (facts("matrix", "!ops:example.org"), (5, 60, 60)),
        (facts("googlechat", "spaces/OPS"), (5, 60, 60)),
    ],
)
def test_each_level_of_a_four_channel_file(tmp_path, place, expected):
    (tmp_path / "c.json5").write_text(SAMPLE)
    limits = read_config(tmp_path / "c.json5", shapes, {}).limits(place)
    assert (limits.max_events_per_window, limits.window_seconds, limits.cooldown_seconds) == expected


def test_an_empty_config_gives_the_built_ins():
    assert load().limits(facts("matrix")) == Limits()
    assert load().policy(facts("anything")) == Policy()


NARROWEST_FIRST = [
    ("discord", "accounts", "a", "guilds", "1", "channels", "2"),
    ("discord", "guilds", "1", "channels", "2"),
    ("discord", "accounts", "a", "guilds", "1", "channels", "*"),
    ("discord", "guilds", "1", "channels", "*"),
    ("discord", "accounts", "a", "guilds", "1"),
    ("discord", "guilds", "1"),
    ("discord", "guilds", "*", "channels", "*"),
    ("discord", "guilds", "*"),
    ("discord", "accounts", "a"),
    ("discord",),
    ("defaults",),
]
FIELDS = {
    "maxEventsPerWindow": "max_events_per_window",
    "windowSeconds": "window_seconds",
    "cooldownSeconds": "cooldown_seconds",
    "maxBotTurns": "max_bot_turns",
}


@given(st.fixed_dictionaries({key: st.sets(st.sampled_from(NARROWEST_FIRST)) for key in FIELDS}))
def test_each_key_comes_from_the_narrowest_level_that_sets_it(set_at):
    channels = {}
    for key, paths in set_at.items():
        for path in paths:
            node = channels
            for step in (*path, "botLoopProtection"):
                node = node.setdefault(step, {})
            node[key] = 100 + NARROWEST_FIRST.index(path)
    config, place = load(channels=channels), facts("discord", "2", "a", parent="1")
    for key, field in FIELDS.items():
        ranks = [NARROWEST_FIRST.index(path) for path in set_at[key]]
        expected = 100 + min(ranks) if ranks else getattr(Limits(), field)
        assert getattr(config.limits(place), field) == expected
        winner = NARROWEST_FIRST[min(ranks)] if ranks else ("discord",)
        assert config.key_path(place, key).replace('"', "") == ".".join(
            ("channels", *winner, "botLoopProtection", key)
        )


def test_every_protection_key_reaches_the_limits():
    protection = {
        "enabled": False,
        "maxEventsPerWindow": 2,
        "windowSeconds": 0.5,
        "cooldownSeconds": 7,
        "maxBotTurns": False,
        "maxStaleTurns": 9,
        "exempt": ["feed"],
        "dryRun": True,
        "notice": True,
    }
    config = channel("local", botLoopProtection=protection, bots=["b"], people=[42])
    ids = {"exempt": frozenset({"feed"}), "bots": frozenset({"b"}), "people": frozenset({"42"})}
    assert config.limits(facts("local")) == Limits(
        False, 2, 0.5, 7, None, 9, dry_run=True, notice=True, **ids
    )


def test_a_room_under_any_guild_merges_over_its_own_guild():
    guilds = {"*": {"channels": {"2": budget(3)}}, "1": {"botLoopProtection": {"cooldownSeconds": 5}}}
    limits = channel("discord", guilds=guilds).limits(facts("discord", "2", parent="1"))
    assert (limits.max_events_per_window, limits.cooldown_seconds) == (3, 5)


def test_the_wildcard_room_does_not_cover_direct_messages():
    config = channel("matrix", groups={"*": {"allowBots": True}, "!dm": budget(2)})
    assert config.policy(facts("matrix", "!x")).allow_bots is True
    assert config.policy(facts("matrix", "!x", is_direct=True)).allow_bots is False
    assert config.limits(facts("matrix", "!dm", is_direct=True)).max_events_per_window == 2


def test_a_channel_with_no_plugin_is_layered_and_listed_as_unserved():
    config = channel("mine", **budget(9), groups={"r": budget(2)})
    assert config.unserved == ("mine",)
    assert config.accounts() == []
    assert [config.limits(facts("mine", room)).max_events_per_window for room in "rx"] == [2, 9]


def test_an_absent_channel_gets_the_defaults_with_its_own_spelling_of_ids():
    config = load(channels={"defaults": {**budget(4), "bots": ["tg:7"]}})
    assert config.limits(facts("telegram")) == Limits(max_events_per_window=4, bots=frozenset({"7"}))


@pytest.mark.parametrize("channels", [{}, {"sms": {"botLoopProtection": {"enabled": True}}}])
def test_a_channel_that_cannot_identify_bots_stays_outside_the_guard(channels):
    assert load(channels=channels).limits(facts("sms")).enabled is False


def test_only_named_channels_are_looked_up_and_each_once():
    asked = []
    config = Config.from_mapping({"channels": {"defaults": {}, "a": {}}}, asked.append, {})
    assert asked == ["a"]
    for _ in range(3):
        config.limits(facts("b"))
    assert asked == ["a", "b"]


def test_memory_does_not_grow_with_what_is_seen():
    config = channel("discord", guilds={"1": {"channels": {"2": budget(3)}}})

    def visit(numbers):
        for number in map(str, numbers):
            config.limits(facts("discord", number, number, parent=number))
            config.limits(facts(number))

    visit(range(300))
    tracemalloc.start()
    visit(range(300, 1300))
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 50_000


def test_the_public_guard_applies_a_room_limit_without_credentials():
    matrix = {"accessToken": "${UNSET_TOKEN}", "groups": {"!a": budget(1)}}
    guard = Guard({"channels": {"matrix": matrix}}, clock=lambda: 1000.0)
    assert [guard.check(facts("matrix", "!a")).allowed for _ in range(2)] == [True, False]
    assert [guard.check(facts("matrix", "!b")).allowed for _ in range(2)] == [True, True]


def test_a_responder_is_replaced_whole_and_listed_once():
    endpoint = {"url": "https://h/${KEY}", "headers": {"Authorization": "Bearer ${KEY}"}, "timeoutSeconds": 5}
    rooms = {"a": {"responder": {"callable": "m:f"}}, "b": {"responder": {"callable": "m:f"}}}
    config = channel("local", {"KEY": "k"}, responder=endpoint, groups=rooms)
    http, function = config.responders()
    assert (http.url, http.headers, http.timeout_seconds) == ("https://h/k", {"Authorization": "Bearer k"}, 5)
    assert (function.callable, function.url, function.timeout_seconds) == ("m:f", None, 120)
    assert [config.policy(facts("local", room)).responder for room in "ax"] == [function, http]
